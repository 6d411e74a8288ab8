//! The header and trailer of an event stream's gzip member. A stream has only one member, since Chromium would ignore a
//! second.
//!
//! The trailer has the CRC-32 and the length of all that a viewer was sent. A frame's own CRC is worked out once for
//! all viewers, and each viewer's follows from it with one multiplication, whatever the frame's size.

pub const HEADER: [u8; 10] = [0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0xFF];
/// An empty stored block that is marked as the last.
const LAST_BLOCK: [u8; 5] = [1, 0, 0, 0xFF, 0xFF];
/// CRC-32's polynomial, with the coefficient of x^0 in the highest bit.
const POLYNOMIAL: u32 = 0xEDB8_8320;
const POLYNOMIAL_ONE: u32 = 1 << 31;

/// The CRC-32 and the length of a text. The length wraps around, as gzip's does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checksum {
    crc: u32,
    length: u32,
}

/// What a text adds to the checksum of any stream that it is appended to.
#[derive(Clone, Copy)]
pub struct ChecksumPart {
    own: Checksum,
    /// Multiplying a CRC by this moves it past the text.
    shift: u32,
}

impl ChecksumPart {
    pub fn of(text: &[u8]) -> Self {
        let mut shift = crc32fast::Hasher::new_with_initial(POLYNOMIAL_ONE);
        shift.combine(&crc32fast::Hasher::new_with_initial_len(
            0,
            text.len() as u64,
        ));
        Self {
            own: Checksum::of(text),
            shift: shift.finalize(),
        }
    }
}

impl Checksum {
    pub fn of(text: &[u8]) -> Self {
        Self {
            crc: crc32fast::hash(text),
            length: text.len() as u32,
        }
    }

    pub fn append(&mut self, checksum_part: ChecksumPart) {
        self.crc = multiply(self.crc, checksum_part.shift) ^ checksum_part.own.crc;
        self.length = self.length.wrapping_add(checksum_part.own.length);
    }

    /// Appends a text that only this stream gets, and that therefore has no `ChecksumPart`.
    pub fn append_text(&mut self, text: &[u8]) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
        hasher.update(text);
        *self = Self {
            crc: hasher.finalize(),
            length: self.length.wrapping_add(text.len() as u32),
        };
    }

    /// Returns the bytes that end a member whose text has this checksum.
    pub fn trailer(self) -> Vec<u8> {
        [
            &LAST_BLOCK[..],
            &self.crc.to_le_bytes(),
            &self.length.to_le_bytes(),
        ]
        .concat()
    }
}

/// Multiplies two polynomials modulo CRC-32's. `crc32fast` would work the shift out again for each viewer.
fn multiply(left: u32, mut right: u32) -> u32 {
    let mut product = 0;
    for bit in (0..u32::BITS).rev() {
        product ^= right * (left >> bit & 1);
        right = (right >> 1) ^ (POLYNOMIAL * (right & 1));
    }
    product
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn appending_texts_gives_the_checksum_of_them_all(
            texts in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..600), 0..6),
        ) {
            let mut checksum = Checksum::default();
            texts.iter().for_each(|text| checksum.append(ChecksumPart::of(text)));
            prop_assert_eq!(checksum, Checksum::of(&texts.concat()));
        }
    }
}
