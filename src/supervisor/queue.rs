//! Carries messages to the collector, and bounds the memory of those that wait.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::Duration;

use ldtrace_probes::layout::RING_BYTES;

use super::{Content, Message};

/// A message takes one place, and one more for each so many bytes of records.
const PLACE_BYTES: usize = 8 << 10;
/// The largest message fits, and so do the small ones of hundreds of ranks that leave the collector no core.
const PLACES: usize = 2 * RING_BYTES / PLACE_BYTES;

pub struct Post {
    messages: Sender<Message>,
    places: SyncSender<()>,
}

pub struct Inbox {
    messages: Receiver<Message>,
    places: Receiver<()>,
}

pub fn queue() -> (Post, Inbox) {
    let (messages, places) = (mpsc::channel(), mpsc::sync_channel(PLACES));
    (Post { messages: messages.0, places: places.0 }, Inbox { messages: messages.1, places: places.1 })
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
        (0..places_of(&message)).for_each(|_| _ = self.places.send(()));
        _ = self.messages.send(message);
    }
}

impl Inbox {
    pub fn receive(&self, patience: Duration) -> Result<Message, RecvTimeoutError> {
        let message = self.messages.recv_timeout(patience)?;
        self.places.iter().take(places_of(&message)).for_each(drop);
        Ok(message)
    }
}
