//! Counts the slots that each address uses, and decides whose slot a newcomer gets when the gateway is full. No I/O and
//! no clock.
//!
//! A slot is a stream or a view. It goes to the newcomer only if its address is left with at least as many as the
//! newcomer's address then has. Each change therefore makes the shares more even, and two crowds cannot take slots back
//! and forth.

use std::{hash::BuildHasher, net::IpAddr, num::NonZeroU32, sync::LazyLock};

use foldhash::HashMap;

/// An address always keeps this many slots, so that a household is never evicted.
const ALWAYS_KEPT: u32 = 8;
const EXEMPT_BIT: u32 = 1;

/// An address reduced to four bytes, which is all that a viewer has room for: a hash, and whether the address is exempt
/// from limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AddressKey(NonZeroU32);

impl AddressKey {
    pub fn new(address: IpAddr, is_exempt: bool) -> Self {
        // The hash has a secret key, so that nobody can choose an address that counts as someone else's.
        static HASHER: LazyLock<std::hash::RandomState> = LazyLock::new(Default::default);
        let bits = HASHER.hash_one(address) as u32 & !EXEMPT_BIT | u32::from(is_exempt);
        Self(NonZeroU32::new(bits).unwrap_or(const { NonZeroU32::new(2).unwrap() }))
    }

    fn is_exempt(self) -> bool {
        self.0.get() & EXEMPT_BIT != 0
    }
}

pub struct AddressUsage<Slot> {
    slot_counts: HashMap<AddressKey, u32>,
    /// The slots that may be taken, the next one last. Each comes with how many slots its address has until it is
    /// taken.
    ordinary: Vec<(u32, Slot)>,
    /// The same list for exempt addresses. Such an address may be a proxy with a whole audience behind it, so it loses
    /// slots only to another exempt one.
    exempt: Vec<(u32, Slot)>,
}

impl<Slot> AddressUsage<Slot> {
    /// Each slot comes with the distinct addresses that share it, and counts as that of the address with the fewest
    /// slots. An address loses its later slots first.
    pub fn new(
        slots: impl IntoIterator<Item = (Slot, impl IntoIterator<Item = AddressKey>)>,
    ) -> Self {
        let mut usage = Self {
            slot_counts: HashMap::default(),
            ordinary: Vec::new(),
            exempt: Vec::new(),
        };
        for (slot, addresses) in slots {
            let mut fewest = u32::MAX;
            let mut is_exempt = false;
            for address in addresses {
                let count = usage.slot_counts.entry(address).or_default();
                *count += 1;
                fewest = fewest.min(*count);
                is_exempt |= address.is_exempt();
            }
            if fewest > ALWAYS_KEPT {
                let list = if is_exempt {
                    &mut usage.exempt
                } else {
                    &mut usage.ordinary
                };
                list.push((fewest, slot));
            }
        }
        usage.ordinary.sort_unstable_by_key(|(count, _)| *count);
        usage.exempt.sort_unstable_by_key(|(count, _)| *count);
        usage
    }

    pub fn has_slot_for(&mut self, newcomer: AddressKey) -> bool {
        self.list_for(newcomer).is_some()
    }

    /// Returns the slot that should go to the newcomer, and counts it as the newcomer's.
    pub fn take_slot_for(&mut self, newcomer: AddressKey) -> Option<Slot> {
        let (_, slot) = self.list_for(newcomer)?.pop()?;
        *self.slot_counts.entry(newcomer).or_default() += 1;
        Some(slot)
    }

    fn list_for(&mut self, newcomer: AddressKey) -> Option<&mut Vec<(u32, Slot)>> {
        let most = |list: &[(u32, Slot)]| list.last().map_or(0, |(count, _)| *count);
        let takes_from_exempt = newcomer.is_exempt() && most(&self.exempt) > most(&self.ordinary);
        let list = if takes_from_exempt {
            &mut self.exempt
        } else {
            &mut self.ordinary
        };
        let own = self.slot_counts.get(&newcomer).copied().unwrap_or(0);
        (most(list) > own + 1).then_some(list)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn key(number: usize, is_exempt: bool) -> AddressKey {
        AddressKey(NonZeroU32::new((number as u32 + 1) << 1 | u32::from(is_exempt)).unwrap())
    }

    #[test]
    fn an_exempt_address_loses_slots_only_to_another() {
        let mut usage = AddressUsage::new((0..100).map(|slot| (slot, [key(0, true)])));
        assert_eq!(usage.take_slot_for(key(1, false)), None);
        assert_eq!(usage.take_slot_for(key(0, true)), None);
        assert_eq!(usage.take_slot_for(key(2, true)), Some(99));
    }

    #[test]
    fn a_slot_that_is_shared_with_a_modest_address_is_kept() {
        let [first, second, modest, newcomer] = [0, 1, 2, 3].map(|number| key(number, false));
        let shared = (0..20).map(|slot| (slot, vec![first, second]));
        let mut usage = AddressUsage::new(shared.chain([(20, vec![first, modest])]));
        assert_eq!(usage.take_slot_for(newcomer), Some(19));
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn crowds_that_keep_returning_settle_at_even_shares(
            mut slot_counts in prop::collection::vec(0..60usize, 2..6),
            arrivals_per_census in 1..40usize,
        ) {
            let total: usize = slot_counts.iter().sum();
            let mut changes = 0;
            loop {
                let owners = slot_counts.iter().enumerate().flat_map(|(owner, &count)| vec![owner; count]);
                let mut usage = AddressUsage::new(owners.map(|owner| (owner, [key(owner, false)])));
                let changes_before = changes;
                for newcomer in (0..slot_counts.len()).cycle().take(arrivals_per_census * slot_counts.len()) {
                    let Some(loser) = usage.take_slot_for(key(newcomer, false)) else { continue };
                    prop_assert!(slot_counts[loser] > slot_counts[newcomer] + 1 && slot_counts[loser] > ALWAYS_KEPT as usize);
                    slot_counts[loser] -= 1;
                    slot_counts[newcomer] += 1;
                    changes += 1;
                }
                prop_assert!(changes <= total);
                if changes == changes_before {
                    break;
                }
            }
            let most = *slot_counts.iter().max().unwrap();
            prop_assert!(most <= ALWAYS_KEPT as usize || slot_counts.iter().all(|count| count + 1 >= most), "{slot_counts:?}");
        }
    }
}
