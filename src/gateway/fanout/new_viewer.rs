//! What the fan-out is given when a viewer joins.

use std::{net::TcpStream, sync::Arc};

use super::audience::Audience;
use crate::gateway::{
    address_usage::AddressKey,
    admission::TokenSlot,
    around::Pins,
    wire::{Encoding, Preamble, tls::Session},
};

/// What an admitted viewer will be sent, and which limits it counts against.
pub struct Subscription {
    pub(in crate::gateway) audience: Arc<Audience>,
    pub(in crate::gateway) token_slot: Option<TokenSlot>,
    /// It is `None` for a token holder, who is never evicted.
    pub(in crate::gateway) address: Option<AddressKey>,
    pub(in crate::gateway) pins: Option<Pins>,
}

/// A connection whose request has been read and not yet answered.
pub struct NewViewer {
    pub socket: TcpStream,
    pub tls: Option<Session>,
    pub subscription: Subscription,
    pub encoding: Encoding,
    pub preamble: Preamble,
    /// What the client sent right behind its request.
    pub early_input: Vec<u8>,
}
