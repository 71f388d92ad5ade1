//! A communicator among threads.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use conjugo::{Communicator, Options, Result};

pub struct Rank {
    pub rank: usize,
    pub size: usize,
    /// Messages that the library has sent from this rank, and their bytes.
    pub messages: AtomicUsize,
    pub bytes: AtomicUsize,
    library: Lines,
    own: Lines,
}

struct Lines {
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Mutex<Receiver<Vec<u8>>>>,
}

impl Lines {
    fn connect(size: usize) -> impl Iterator<Item = Self> {
        let mut all: Vec<_> = (0..size).map(|_| Self { to: Vec::new(), from: Vec::new() }).collect();
        for (sender, receiver) in (0..size * size).map(|k| (k / size, k % size)) {
            let (to, from) = channel();
            all[sender].to.push(to);
            all[receiver].from.push(from.into());
        }
        all.into_iter()
    }

    fn receive(&self, from: usize) -> Vec<u8> {
        self.from[from].lock().unwrap().recv_timeout(Duration::from_secs(60)).expect("a rank hangs")
    }
}

impl Communicator for Rank {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn send(&self, to: usize, message: Vec<u8>) -> Result<()> {
        self.messages.fetch_add(1, Relaxed);
        self.bytes.fetch_add(message.len(), Relaxed);
        self.library.to[to].send(message).unwrap();
        Ok(())
    }

    fn receive(&self, from: usize) -> Result<Vec<u8>> {
        Ok(self.library.receive(from))
    }
}

impl Rank {
    /// This rank's part of `n` items, cut at multiples of `unit`.
    pub fn even(&self, n: usize, unit: usize) -> Range<usize> {
        let cut = |rank: usize| n / unit * rank / self.size * unit;
        cut(self.rank)..cut(self.rank + 1)
    }

    /// The same, in parts of unequal size. From three ranks on, some are empty.
    pub fn uneven(&self, n: usize, unit: usize) -> Range<usize> {
        let weight =
            |ranks: usize| (0..ranks).map(|rank| [3, 1, 0, 2][(rank + self.size / 8 * 2) % 4]).sum::<usize>();
        let cut = |rank: usize| n / unit * weight(rank) / weight(self.size) * unit;
        cut(self.rank)..cut(self.rank + 1)
    }

    /// Every rank's part, one after another. It stands for the communication in a user's callback.
    pub fn gather(&self, part: &[f64]) -> Vec<f64> {
        self.own
            .to
            .iter()
            .for_each(|to| to.send(part.iter().flat_map(|v| v.to_ne_bytes()).collect()).unwrap());
        let bytes: Vec<u8> = (0..self.size).flat_map(|from| self.own.receive(from)).collect();
        bytes.as_chunks().0.iter().map(|&v| f64::from_ne_bytes(v)).collect()
    }
}

/// Runs `work` on `size` ranks of one thread each, and checks that no message is left over.
pub fn on_ranks<T: Send>(size: usize, work: impl Fn(&Rank, Options) -> T + Sync) -> Vec<T> {
    let lines = Lines::connect(size).zip(Lines::connect(size)).enumerate();
    let rank =
        |(rank, (library, own))| Rank { rank, size, messages: 0.into(), bytes: 0.into(), library, own };
    let ranks: Vec<_> = lines.map(rank).map(Arc::new).collect();
    let results = std::thread::scope(|scope| {
        let run = |rank: &Arc<Rank>| {
            let (rank, work) = (rank.clone(), &work);
            let options = Options { communicator: Some(rank.clone()), threads: 1, ..Options::default() };
            scope.spawn(move || work(&rank, options))
        };
        let threads: Vec<_> = ranks.iter().map(run).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let mut inboxes = ranks.iter().flat_map(|rank| &rank.library.from);
    assert!(inboxes.all(|inbox| inbox.lock().unwrap().try_recv().is_err()), "a message was never received");
    results
}
