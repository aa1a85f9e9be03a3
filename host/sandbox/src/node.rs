//! A planned node, and the instances that run it.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use cofferdam_core::types::{MAX_COLUMNS, NodePlan};
use cofferdam_core::{Column, Error, Field, Result, lock};
use cofferdam_models::Model;

use crate::component::{Refusal, Running};
use crate::http::Gateway;
use crate::log::NodeLog;
use crate::replies::Replies;
use crate::{Answer, Cause, Fault, HttpGrant, Limits, LogSink, Program, ProgramKind, command};

/// Each idle instance holds its memory, and a job may have a node for each of a thousand tables.
const MAX_IDLE: usize = 4;

/// All that a node is given.
pub struct NodeSetup {
    pub program: Program,
    /// JSON.
    pub config: String,
    /// The columns that it may see.
    pub input: Vec<Field>,
    /// The columns that a command adds or retypes. A component declares its own.
    pub adds: Vec<Field>,
    pub limits: Limits,
    pub http: Option<HttpGrant>,
    /// The models that it may ask.
    pub models: Vec<Arc<Model>>,
    pub log: LogSink,
    /// Ends any running call when it is set.
    pub stop: Arc<AtomicBool>,
}

/// What the instances of one node have in common. None of it can be written by a guest.
pub(crate) struct Shared {
    pub program: Program,
    pub config: String,
    pub input: Vec<Field>,
    pub limits: Limits,
    pub http: Option<Gateway>,
    pub models: Vec<Arc<Model>>,
    pub log: Arc<NodeLog>,
    pub stop: Arc<AtomicBool>,
}

pub struct Node {
    shared: Arc<Shared>,
    plan: NodePlan,
    /// The instance that planned, and those that workers have given back.
    idle: Mutex<Vec<Idle>>,
    peak_memory: AtomicUsize,
}

struct Idle {
    running: Running,
    replies: Arc<Mutex<Replies>>,
    calls: u64,
}

impl Node {
    /// Starts an instance and asks for its plan. An error's setting is within the node's config.
    pub fn plan(setup: NodeSetup) -> Result<Self> {
        let NodeSetup { program, config, input, adds, limits, http, models, log, stop } = setup;
        let log = Arc::new(NodeLog::new(log, limits.log));
        let shared = Arc::new(Shared {
            program,
            config,
            input,
            http: http.map(Gateway::new).transpose()?,
            models,
            limits,
            log,
            stop,
        });
        let (first, plan) = match shared.program.kind {
            ProgramKind::Command => (None, command::plan(&shared.input, &adds)),
            ProgramKind::Node => {
                let replies = Arc::default();
                let (running, plan) =
                    Running::start(&shared, &replies).map_err(|Refusal { fault, path }| match fault.cause {
                        Cause::Passing => Error::passing(fault.message),
                        _ => Error { setting: path, ..Error::job(fault.message) },
                    })?;
                (Some(Idle { running, replies, calls: 0 }), plan)
            }
        };
        if [plan.reads.len(), plan.drops.len(), plan.renames.len(), plan.order.len()]
            .iter()
            .any(|len| *len > MAX_COLUMNS)
        {
            return Err(Error::job("its plan names more columns than there are"));
        }
        if plan.reads.iter().collect::<HashSet<_>>().len() < plan.reads.len() {
            return Err(Error::job("its plan reads a column twice"));
        }
        Ok(Self { shared, plan, idle: Mutex::new(Vec::from_iter(first)), peak_memory: 0.into() })
    }

    pub fn declared(&self) -> &NodePlan {
        &self.plan
    }

    pub fn limits(&self) -> &Limits {
        &self.shared.limits
    }

    pub fn models(&self) -> &[Arc<Model>] {
        &self.shared.models
    }

    /// The most memory that one instance has had.
    pub fn peak_memory(&self) -> usize {
        self.peak_memory.load(Relaxed)
    }

    /// The lines that went past `limits.log`.
    pub fn dropped_log_lines(&self) -> u64 {
        self.shared.log.dropped.load(Relaxed)
    }

    /// Drops the idle instances, for a node whose turn will not come soon.
    pub fn release(&self) {
        lock(&self.idle).clear();
    }

    /// A place for one worker's instance, which is an idle one or else starts when it is first needed.
    /// It becomes idle again when the place is dropped.
    pub fn instance(&self) -> Instance<'_> {
        match lock(&self.idle).pop() {
            Some(Idle { running, replies, calls }) => Instance { node: self, running: Some(running), replies, calls },
            None => Instance { node: self, running: None, replies: Arc::default(), calls: 0 },
        }
    }
}

/// One worker's instance of a node. After a fault, the next call starts a new one.
pub struct Instance<'a> {
    node: &'a Node,
    running: Option<Running>,
    replies: Arc<Mutex<Replies>>,
    calls: u64,
}

impl Drop for Instance<'_> {
    fn drop(&mut self) {
        // A panic may have left it in the middle of a call.
        let Some(running) = self.running.take().filter(|_| !std::thread::panicking()) else { return };
        self.next_batch();
        let mut idle = lock(&self.node.idle);
        if idle.len() < MAX_IDLE {
            idle.push(Idle { running, replies: self.replies.clone(), calls: self.calls });
        }
    }
}

impl Instance<'_> {
    /// Says that the calls to come are for new rows, so that earlier replies do not apply.
    pub fn next_batch(&mut self) {
        *lock(&self.replies) = Replies::default();
    }

    /// Says that the rows of the last call will be tried again, and are then to get the same replies.
    pub fn keep_replies(&mut self) {
        lock(&self.replies).end_call(true);
    }

    /// Whether the present instance has handled rows, and so may have grown or gone wrong on them.
    pub fn is_used(&self) -> bool {
        self.running.is_some() && self.calls > 0
    }

    /// `columns` are those that the plan reads.
    pub fn process(&mut self, rows: usize, columns: &[Column<'_>]) -> Result<Answer, Fault> {
        let Node { shared, plan, .. } = self.node;
        let was_used = self.is_used();
        lock(&self.replies).end_call(false);
        let mut call = || {
            let (answer, memory) = match shared.program.kind {
                ProgramKind::Command => command::process(shared, plan, rows, columns)?,
                ProgramKind::Node => {
                    let running = self.started()?;
                    (running.process(rows, columns)?, running.memory())
                }
            };
            self.node.peak_memory.fetch_max(memory, Relaxed);
            if answer.spelled_out(plan) > shared.limits.output {
                return Err(shared.limits.output_fault());
            }
            answer.check(plan, &shared.input, rows).map_err(Fault::bad_answer)
        };
        let answer = call();
        self.calls += 1;
        // A single row gets a second try only where earlier rows may have spoilt the instance.
        let is_tried_again =
            |fault: &Fault| rows > 1 || (was_used && matches!(fault.cause, Cause::Memory | Cause::Failed));
        if answer.as_ref().is_err_and(is_tried_again) {
            self.keep_replies();
        }
        if answer.is_err() {
            self.running = None;
        } else if shared.program.leaks_results {
            // A new instance costs a few milliseconds. This keeps the leak to a small part of the limit.
            self.running.take_if(|running| running.returned > shared.limits.memory / 8);
        }
        answer
    }

    fn started(&mut self) -> Result<&mut Running, Fault> {
        match &mut self.running {
            Some(running) => Ok(running),
            empty => match Running::start(&self.node.shared, &self.replies) {
                Ok((running, plan)) if plan == self.node.plan => {
                    self.calls = 0;
                    Ok(empty.insert(running))
                }
                Ok(_) => Err(Fault::new(Cause::Fatal, "two of its instances gave different plans")),
                Err(Refusal { fault, .. }) if matches!(fault.cause, Cause::Stopped | Cause::Passing) => Err(fault),
                Err(Refusal { fault, .. }) => {
                    Err(Fault::new(Cause::Fatal, format!("a new instance did not start: {fault}")))
                }
            },
        }
    }
}
