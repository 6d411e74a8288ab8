//! Checks a request of signed results, and puts them in their board's queue.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc};

use serde_json::value::RawValue;

use super::{
    memory::{Reservation, ResultMemory},
    queue::{Answers, ResultQueue},
    signature::{Claim, SignatureError, SigningKeys},
};
use crate::{
    board::BoardId,
    leaderboard::{
        board::Leaderboard,
        rules::{
            fault::Fault,
            submission::{CheckedResult, MAX_BATCH, Submission, parse_json},
        },
    },
};

/// Results are in memory as they came, as they were parsed, and as they are written to the ledger.
const MEMORY_PER_BYTE: usize = 6;
/// This is what a result takes whatever its size, with its standings and its answer.
const MEMORY_PER_RESULT: usize = 1 << 10;

#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    #[error(transparent)]
    Signature(#[from] SignatureError),
    #[error("a batch is limited to {MAX_BATCH} results")]
    BatchTooLong,
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// A board that takes results in this process.
pub struct OpenBoard {
    pub queue: ResultQueue,
    /// The ids of the keys that may write to it, or `None` if all may.
    allowed_keys: Option<Vec<String>>,
}

/// The boards whose results and rulings this process takes.
pub struct ResultService {
    pub keys: SigningKeys,
    pub boards: HashMap<BoardId, OpenBoard>,
    memory: ResultMemory,
}

impl Default for ResultService {
    fn default() -> Self {
        Self::new(SigningKeys::new([], NonZeroU32::MIN))
    }
}

impl OpenBoard {
    /// Checks that the body was signed for this path, by a key that may write to the board.
    pub fn verify(&self, claim: &Claim<'_>, path: &str, body: &[u8]) -> Result<(), SignatureError> {
        claim.verify(path, body)?;
        match &self.allowed_keys {
            Some(allowed) if !allowed.contains(&claim.key.id) => {
                Err(SignatureError::NotAllowed(claim.key.id.clone()))
            }
            _ => Ok(()),
        }
    }
}

impl ResultService {
    pub fn new(keys: SigningKeys) -> Self {
        Self {
            keys,
            boards: HashMap::new(),
            memory: ResultMemory::default(),
        }
    }

    pub fn add_board(&mut self, board: Arc<Leaderboard>, allowed_keys: Option<Vec<String>>) {
        self.boards.insert(
            board.id.clone(),
            OpenBoard {
                queue: ResultQueue::start(board),
                allowed_keys,
            },
        );
    }

    /// Stores the results of a verified body. `later_rows` is how many follow them in a longer list, if they are part
    /// of one. The reservation covers the answers too, so the caller keeps it until they have been sent.
    pub async fn submit(
        &self,
        open: &OpenBoard,
        claim: &Claim<'_>,
        body: &[u8],
        is_batch: bool,
        later_rows: Option<usize>,
    ) -> Result<(Answers, Arc<Reservation>), SubmitError> {
        let board = &open.queue.board;
        let mut memory = self
            .memory
            .reserve(&board.id, body.len() * MEMORY_PER_BYTE)?;
        let texts: Vec<&RawValue> = if is_batch {
            parse_json(body)?
        } else {
            vec![parse_json(body)?]
        };
        if texts.len() > MAX_BATCH {
            return Err(SubmitError::BatchTooLong);
        }
        memory.grow(texts.len() * MEMORY_PER_RESULT)?;
        let memory = Arc::new(memory);
        claim.spend(texts.len())?;

        let ledger_clock_ms = board.ledger_clock_ms();
        let now_ms = board.now_ms();
        let check = |text: &RawValue, followers: usize| -> Result<CheckedResult, Fault> {
            let submission: Submission = parse_json(text.get().as_bytes())?;
            submission.check_signed_at(ledger_clock_ms, now_ms)?;
            let mut checked = submission.check(&board.rules, now_ms, followers)?;
            checked.result.key_id = Some(claim.key.id.clone());
            Ok(match later_rows {
                Some(later_rows) => checked.in_a_file(later_rows + followers),
                None => checked,
            })
        };
        let mut accepted = Vec::with_capacity(texts.len());
        let mut checks = Vec::with_capacity(texts.len());
        for (text, followers) in texts.iter().zip((0..texts.len()).rev()) {
            checks.push(check(text, followers).map(|checked| accepted.push(checked)));
        }

        let stored = if accepted.is_empty() {
            Vec::new()
        } else {
            open.queue.submit(accepted, Some(memory.clone())).await?
        };
        let mut stored = stored.into_iter();
        let answers = checks
            .into_iter()
            .map(|check| check.and_then(|()| stored.next().expect("each has an answer")));
        Ok((answers.collect(), memory))
    }
}
