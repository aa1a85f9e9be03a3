//! The `model` capability: the host asks the models that the job grants to a node.

use std::sync::Arc;

use cofferdam_core::{Error, ErrorKind, lock};
use cofferdam_models::{Chat, Model, Reply, Role};
use wasmtime::Result;

use crate::component::bindings::cofferdam::transform::model as wit;
use crate::guest::Guest;
use crate::replies::{Kept, Replies};
use crate::{Cause, Fault, digest};

/// Roughly what the host spends on each input, apart from its text and its reply.
const INPUT_BYTES: usize = 256;
/// A batch may exchange this many times `limits.output` with models, in all. The node's clock stands
/// still meanwhile, so without a bound it could keep asking for ever.
const OUTPUTS_A_BATCH: usize = 4;

impl Guest {
    fn model(&self, name: &str) -> Result<Arc<Model>, Fault> {
        let granted = self.node.models.iter().find(|model| model.name() == name).cloned();
        let name = cofferdam_core::types::excerpt(name);
        granted.ok_or_else(|| {
            Fault::new(Cause::Fatal, format!("it asked for the model {name}, which is not among its `models`"))
        })
    }

    /// Counts the bytes of one list against the node's limits.
    fn exchange(&mut self, bytes: usize) -> Result<(), Fault> {
        self.exchanged = self.exchanged.saturating_add(bytes);
        let limits = &self.node.limits;
        let is_over = bytes > limits.output || self.exchanged / OUTPUTS_A_BATCH > limits.output;
        if is_over { Err(limits.output_fault()) } else { Ok(()) }
    }

    /// Waits for a model, while the node's clock stands still.
    async fn wait<T>(&mut self, model: &Model, work: impl Future<Output = Result<T, Error>>) -> Result<T, Fault> {
        lock(&self.stopwatch).pause();
        let outcome = work.await;
        lock(&self.stopwatch).resume();
        outcome.map_err(|error| {
            let cause = if error.kind == ErrorKind::Passing { Cause::Passing } else { Cause::Fatal };
            Fault::new(cause, format!("model {}: {error}", model.name()))
        })
    }
}

/// The replies to one list, of which some may be left from a call that failed.
struct Gathered<T> {
    keys: Vec<String>,
    replies: Vec<Option<Reply<T>>>,
    kept: fn(&mut Replies) -> &mut Kept<Reply<T>>,
}

impl<T: Clone> Gathered<T> {
    fn new(guest: &Guest, keys: Vec<String>, kept: fn(&mut Replies) -> &mut Kept<Reply<T>>) -> Self {
        let earlier = &mut lock(&guest.replies);
        Self { replies: keys.iter().map(|key| kept(earlier).reuse(key)).collect(), keys, kept }
    }

    fn missing<'a, R>(&self, requests: &'a [R]) -> impl Iterator<Item = &'a R> {
        requests.iter().zip(&self.replies).filter(|(_, reply)| reply.is_none()).map(|(request, _)| request)
    }

    /// `new` are the replies to those that were missing.
    fn complete(self, guest: &Guest, new: Vec<Reply<T>>, size: fn(&T) -> usize) -> Vec<Reply<T>> {
        let (mut new, all) = (new.into_iter(), &mut lock(&guest.replies));
        let mut keep = |key| {
            let reply = new.next()?;
            let size = INPUT_BYTES + reply.as_ref().map_or_else(String::len, size);
            (self.kept)(all).keep(key, &reply, size, guest.node.limits.output);
            Some(reply)
        };
        self.replies.into_iter().zip(self.keys).filter_map(|(reply, key)| reply.or_else(|| keep(key))).collect()
    }
}

fn bytes_of<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    texts.into_iter().map(|text| INPUT_BYTES + text.len()).sum::<usize>() + INPUT_BYTES
}

impl wit::Host for Guest {
    async fn describe(&mut self, name: String) -> Result<wit::Description> {
        let model = self.model(&name)?;
        self.exchange(INPUT_BYTES)?;
        let dimensions = self.wait(&model, model.dimensions()).await? as u32;
        Ok(wit::Description { dimensions, max_tokens: model.max_tokens().and_then(|most| most.try_into().ok()) })
    }

    async fn tokens(&mut self, name: String, texts: Vec<String>) -> Result<Vec<Vec<wit::Span>>> {
        let model = self.model(&name)?;
        // There may be a token in every byte, and the host holds its span twice.
        self.exchange(bytes_of(&texts).saturating_mul(4))?;
        let spans = self.wait(&model, model.token_spans(texts)).await?;
        let span = |span: std::ops::Range<usize>| wit::Span { start: span.start as u32, end: span.end as u32 };
        Ok(spans.into_iter().map(|spans| spans.into_iter().map(span).collect()).collect())
    }

    async fn embed(&mut self, name: String, texts: Vec<String>, truncate: bool) -> Result<Vec<Reply<Vec<f32>>>> {
        let model = self.model(&name)?;
        let dimensions = self.wait(&model, model.dimensions()).await?;
        self.exchange(bytes_of(&texts).saturating_add(texts.len().saturating_mul(dimensions * 4)))?;
        let keys = texts.iter().map(|text| digest(format!("{name:?} {truncate} {text}").as_bytes())).collect();
        let gathered = Gathered::new(self, keys, |replies| &mut replies.vectors);
        let missing: Vec<_> = gathered.missing(&texts).map(String::as_str).collect();
        let new = self.wait(&model, model.embed(&missing, truncate)).await?;
        Ok(gathered.complete(self, new, |vector| vector.len() * 4))
    }

    async fn chat(&mut self, name: String, requests: Vec<wit::Conversation>) -> Result<Vec<Reply<String>>> {
        let model = self.model(&name)?;
        let size = |it: &wit::Conversation| bytes_of(it.messages.iter().map(|it| &it.content).chain(&it.schema));
        self.exchange(INPUT_BYTES + requests.iter().map(size).sum::<usize>())?;
        let chats: Vec<_> = requests.into_iter().map(chat).collect();
        let keys = chats.iter().map(|chat| digest(format!("{name:?} {chat:?}").as_bytes())).collect();
        let gathered = Gathered::new(self, keys, |replies| &mut replies.answers);
        let missing: Vec<_> = gathered.missing(&chats).collect();
        let new = self.wait(&model, model.chat(&missing)).await?;
        let answers = gathered.complete(self, new, String::len);
        self.exchange(bytes_of(answers.iter().flatten()))?;
        Ok(answers)
    }
}

fn chat(wit::Conversation { messages, schema, temperature, max_tokens }: wit::Conversation) -> Chat {
    let message = |wit::Message { role, content }| match role {
        wit::Role::System => (Role::System, content),
        wit::Role::User => (Role::User, content),
        wit::Role::Assistant => (Role::Assistant, content),
    };
    Chat { messages: messages.into_iter().map(message).collect(), schema, temperature, max_tokens }
}
