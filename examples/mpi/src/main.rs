//! A heated rod whose points are spread over MPI ranks: `cargo build`, then run it under `mpiexec`.

use std::sync::{Arc, Mutex};

use conjugo::{Communicator, Matrix, Options, Result};
use mpi::request::{Request, StaticScope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator as _, Destination, Source};

/// The library's messages, on a duplicate of the world.
struct Channel {
    comm: SimpleCommunicator,
    outbox: Mutex<Vec<Letter>>,
}

/// A request, and the bytes that MPI reads until it is complete.
type Letter = (Request<'static, [u8]>, Vec<u8>);

// SAFETY: the library calls a communicator only on the thread that called it, here the main one.
unsafe impl Send for Channel {}
// SAFETY: as above.
unsafe impl Sync for Channel {}

impl Communicator for Channel {
    fn rank(&self) -> usize {
        self.comm.rank() as usize
    }

    fn size(&self) -> usize {
        self.comm.size() as usize
    }

    fn send(&self, to: usize, message: Vec<u8>) -> Result<()> {
        let mut outbox = self.outbox.lock().unwrap();
        let unsent = |(request, bytes): Letter| request.test().err().map(|request| (request, bytes));
        *outbox = outbox.drain(..).filter_map(unsent).collect();
        // SAFETY: the bytes stay in the outbox, unchanged, until their request is complete.
        let bytes = unsafe { std::slice::from_raw_parts(message.as_ptr(), message.len()) };
        outbox.push((self.comm.process_at_rank(to as i32).immediate_send(StaticScope, bytes), message));
        Ok(())
    }

    fn receive(&self, from: usize) -> Result<Vec<u8>> {
        Ok(self.comm.process_at_rank(from as i32).receive_vec().0)
    }

    fn flush(&self) -> Result<()> {
        for (request, _bytes) in self.outbox.lock().unwrap().drain(..) {
            request.wait();
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).expect("MPI starts once");
    let channel = Arc::new(Channel { comm: universe.world().duplicate(), outbox: Mutex::default() });

    // This rank's rows of −u″ = 1, with u = 0 at both ends. Columns count over the whole rod.
    let n = 10_000;
    let rows = n * channel.rank() / channel.size()..n * (channel.rank() + 1) / channel.size();
    let (mut start, mut column, mut value) = (vec![0], Vec::new(), Vec::new());
    for i in rows.clone() {
        for j in i.saturating_sub(1)..n.min(i + 2) {
            column.push(j);
            value.push(if i == j { 2.0 } else { -1.0 });
        }
        start.push(column.len());
    }
    let a = Matrix::csr((rows.len(), n), &start, &column, &value);
    let (b, mut u) = (vec![((n + 1) as f64).powi(-2); rows.len()], vec![0.0; rows.len()]);

    let options = Options { communicator: Some(channel), ..Options::default() };
    let report = conjugo::solve(a, &b, &mut u, &options)?;
    if rows.contains(&(n / 2)) {
        println!("{report}; the middle is at {:.6}", u[n / 2 - rows.start]);
    }
    Ok(())
}
