//! One instance's store, and the guard around every entry into it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use cofferdam_core::lock;
use wasmtime::Store;
use wasmtime_wasi::{ResourceTable, WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};

use crate::component::bindings::cofferdam::transform::{http, log, types};
use crate::limits::{MAX_HANDLES, MAX_RANDOM_BYTES, MemoryMeter};
use crate::log::InstanceLog;
use crate::node::Shared;
use crate::program::TICK;
use crate::replies::Replies;
use crate::streams::Outlet;
use crate::{Cause, Fault};

/// The time that the current call has used. It stands still while the host works for the guest.
#[derive(Default)]
pub(crate) struct Stopwatch {
    before: Duration,
    since: Option<Instant>,
}

impl Stopwatch {
    fn elapsed(&self) -> Duration {
        self.before + self.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn pause(&mut self) {
        *self = Self { before: self.elapsed(), since: None };
    }

    pub fn resume(&mut self) {
        self.since = Some(Instant::now());
    }
}

/// All that the host keeps for one instance.
pub(crate) struct Guest {
    wasi: WasiCtx,
    table: ResourceTable,
    pub memory: MemoryMeter,
    pub node: Arc<Shared>,
    log: Arc<Mutex<InstanceLog>>,
    pub stopwatch: Arc<Mutex<Stopwatch>>,
    pub replies: Arc<Mutex<Replies>>,
    /// The bytes that the current call has sent to models and got from them.
    pub exchanged: usize,
}

impl Guest {
    /// A store with no files, environment or sockets. Both standard streams go to the log,
    /// unless `adjust` says otherwise.
    pub fn store(
        node: &Arc<Shared>,
        replies: &Arc<Mutex<Replies>>,
        adjust: impl FnOnce(&mut WasiCtxBuilder),
    ) -> Store<Self> {
        let log = Arc::new(Mutex::new(InstanceLog::new(node.log.clone())));
        let outlet = |is_error| {
            let log = log.clone();
            Outlet::new(move |bytes| {
                lock(&log).stream(bytes, is_error);
                Ok(())
            })
        };
        let mut wasi = WasiCtxBuilder::new();
        wasi.stdout(outlet(false)).stderr(outlet(true)).max_random_size(MAX_RANDOM_BYTES);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        adjust(&mut wasi);
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);

        let memory = MemoryMeter { limit: node.limits.memory, used: 0, max_instances: node.program.max_instances };
        let guest = Self {
            wasi: wasi.build(),
            table,
            memory,
            node: node.clone(),
            log,
            stopwatch: Arc::default(),
            replies: replies.clone(),
            exchanged: 0,
        };
        let mut store = Store::new(node.program.ready.engine(), guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(node.limits.output);
        store.set_max_component_handles(MAX_HANDLES);
        store.epoch_deadline_async_yield_and_update(1);
        store
    }
}

/// Runs `call` on this thread within the node's time limit. The guest yields at every tick and
/// whenever it waits, and giving up means never resuming it. The store is useless after a fault.
pub(crate) fn enter<T>(
    store: &mut Store<Guest>,
    call: impl AsyncFnOnce(&mut Store<Guest>) -> wasmtime::Result<T>,
) -> Result<T, Fault> {
    let Guest { node, stopwatch, log, .. } = store.data();
    let (node, stopwatch, log) = (node.clone(), stopwatch.clone(), log.clone());
    *lock(&stopwatch) = Stopwatch { before: Duration::ZERO, since: Some(Instant::now()) };
    store.data_mut().exchanged = 0;
    store.set_epoch_deadline(1);

    let mut call = pin!(call(store));
    let mut ticks = None;
    let result = node.program.runtime.block_on(poll_fn(|context| {
        if let Poll::Ready(result) = call.as_mut().poll(context) {
            return Poll::Ready(result.map_err(|error| Fault::from_wasmtime(&error, &node.limits)));
        }
        if node.stop.load(Ordering::Relaxed) {
            return Poll::Ready(Err(Fault::new(Cause::Stopped, "it was stopped")));
        }
        if lock(&stopwatch).elapsed() > node.limits.time {
            return Poll::Ready(Err(node.limits.time_fault()));
        }
        // A guest that sleeps would otherwise never be looked at again.
        while ticks.get_or_insert_with(|| tokio::time::interval(TICK)).poll_tick(context).is_ready() {}
        Poll::Pending
    }));

    let said = lock(&log).end_call();
    result.map_err(|fault| match said.trim() {
        said if fault.cause == Cause::Failed && !said.is_empty() => Fault::new(fault.cause, format!("{fault}: {said}")),
        _ => fault,
    })
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl types::Host for Guest {}

impl log::Host for Guest {
    fn write(&mut self, level: log::Level, message: String) {
        lock(&self.log).message(&message, level == log::Level::Error);
    }
}

impl http::Host for Guest {
    async fn send(&mut self, requests: Vec<http::Request>) -> wasmtime::Result<Vec<Result<http::Response, String>>> {
        crate::http::send(&self.node, &self.stopwatch, &self.replies, requests).await.map_err(wasmtime::Error::new)
    }
}
