//! Carries messages to the collector, and bounds the memory of those that wait.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::Duration;

use super::{Content, Message};

/// A message takes one place, and one more for each so many bytes of records.
const PLACE_BYTES: usize = 8 << 10;
/// The small messages of hundreds of ranks fit, which may leave the collector no core.
const PLACES_FOR_A_JOB: usize = 768;
/// A rank's ldtrace may be killed at any time, and what waits here is then lost.
const PLACES_FOR_A_RANK: usize = 48;

pub struct Post {
    /// Each with the number of its places.
    messages: Sender<(Message, usize)>,
    places: SyncSender<()>,
    capacity: usize,
}

pub struct Inbox {
    messages: Receiver<(Message, usize)>,
    places: Receiver<()>,
}

pub fn queue(is_rank: bool) -> (Post, Inbox) {
    let capacity = if is_rank { PLACES_FOR_A_RANK } else { PLACES_FOR_A_JOB };
    let (messages, places) = (mpsc::channel(), mpsc::sync_channel(capacity));
    (
        Post { messages: messages.0, places: places.0, capacity },
        Inbox { messages: messages.1, places: places.1 },
    )
}

fn places_of(message: &Message) -> usize {
    match &message.content {
        Content::Records(batch) => 1 + batch.size() / PLACE_BYTES,
        _ => 1,
    }
}

impl Post {
    /// Blocks while the collector is behind, which in turn makes the job wait rather than lose events.
    pub(super) fn send(&self, message: Message) {
        let places = places_of(&message).min(self.capacity);
        (0..places).for_each(|_| _ = self.places.send(()));
        _ = self.messages.send((message, places));
    }
}

impl Inbox {
    pub fn receive(&self, patience: Duration) -> Result<Message, RecvTimeoutError> {
        let (message, places) = self.messages.recv_timeout(patience)?;
        self.places.iter().take(places).for_each(drop);
        Ok(message)
    }
}
