//! Embedding models that run in this process.

mod encoder;
mod files;
mod graph;
mod hub;
mod pooling;
mod recipe;
#[cfg(test)]
mod tests;
mod tokens;
mod weights;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use cofferdam_core::{Context, Error, Result};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use self::encoder::{Architecture, Encoder};
use self::files::Files;
use self::graph::Graph;
use self::hub::Hub;
use self::pooling::Head;
use self::recipe::Recipe;
use self::tokens::Tokenizer;
use self::weights::Weights;

/// Enough to pay for bringing the weights into the cache, and few enough for the activations to stay there.
const BATCH_TOKENS: usize = 384;

/// One thread a core, shared by every model and caller, so that memory does not grow with the callers.
static CORES: LazyLock<Arc<rten::ThreadPool>> = LazyLock::new(|| Arc::new(rten::ThreadPool::with_num_threads(cores())));

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Embedding {
    pub vector: Vec<f32>,
    /// How many of the text's tokens the model read.
    pub tokens: usize,
}

/// A sentence-transformers model.
pub struct LocalModel {
    tokenizer: Tokenizer,
    network: Network,
    head: Head,
    dimensions: usize,
    identity: String,
}

/// What turns tokens into one vector each.
enum Network {
    Encoder(Box<Encoder>),
    Graph(Box<Graph>),
}

impl LocalModel {
    /// Opens a folder, which is relative to `base`, or else a model on Hugging Face.
    ///
    /// `on_download` is told a file's name, the bytes so far and their total. This blocks, so it must not be
    /// called from an asynchronous task.
    pub fn open(name_or_folder: &str, base: &Path, on_download: &dyn Fn(&str, u64, Option<u64>)) -> Result<Self> {
        Files::find(name_or_folder, base, on_download)
            .and_then(|files| Self::load(&files))
            .map_err(|error| error.within(format_args!("model {name_or_folder}")))
    }

    /// A model of Hugging Face, if it has been downloaded before.
    pub fn cached(name: &str) -> Option<Self> {
        Self::load(&Files::on_hub(Hub::from_environment().offline(), name, &|_, _, _| ()).ok()?).ok()
    }

    fn load(files: &Files) -> Result<Self> {
        let recipe = Recipe::read(files)?;
        let architecture = Architecture::of(&recipe.config);
        let weights = weight_files(files, &recipe, architecture.is_some())?;
        let vocabulary = files.require(&recipe.file("tokenizer.json"))?;
        let sources: Vec<_> = weights.iter().chain([&vocabulary]).chain(recipe.head.files()).collect();
        let settings = format!("{:?}", (&architecture, recipe.max_length, recipe.lower_case, recipe.head.describe()));
        let (network, (tokenizer, identity)) = rayon::join(
            || Network::load(&weights[0], architecture.as_ref(), &recipe),
            || (Tokenizer::load(&vocabulary, recipe.max_length, recipe.lower_case), digest(&settings, &sources)),
        );
        let mut model =
            Self { tokenizer: tokenizer?, network: network?, head: recipe.head, dimensions: 0, identity: identity? };
        // A model that cannot run fails here, before any row moves.
        for probe in model.embed(&["a"], true).map_err(|error| Error::job(error.message))? {
            model.dimensions = probe.map_err(Error::job)?.vector.len();
        }
        Ok(model)
    }

    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// The most tokens that a text may have. The markers that the model puts around it are already taken off.
    pub fn max_tokens(&self) -> usize {
        self.tokenizer.max_tokens()
    }

    /// Changes when the weights, the tokenizer or the pooling do.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// The bytes of each token, in order. A part of the text that is cut inside a word can have more tokens on its
    /// own than it had in place, so check a chunk with [`Self::count_tokens`].
    pub fn token_spans(&self, text: &str) -> Vec<Range<usize>> {
        self.tokenizer.spans(text)
    }

    /// The number that [`Self::embed`] compares with [`Self::max_tokens`].
    pub fn count_tokens(&self, text: &str) -> usize {
        self.tokenizer.count(text)
    }

    /// One answer for each text, computed on all cores. A text that is too long is an error unless `truncate`.
    pub fn embed(&self, texts: &[&str], truncate: bool) -> Result<Vec<Result<Embedding, String>>> {
        self.embed_until(texts, truncate, &|| false)
    }

    /// As [`Self::embed`], but fails once `stop` is true. It is asked before every few hundred tokens.
    pub fn embed_until(
        &self,
        texts: &[&str],
        truncate: bool,
        stop: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<Result<Embedding, String>>> {
        CORES.run(|| {
            let encoded: Vec<_> = texts.par_iter().map(|text| self.tokenizer.encode(text, truncate)).collect();
            let mut sequences: Vec<(usize, &[u32])> =
                encoded.iter().enumerate().filter_map(|(text, ids)| Some((text, ids.as_deref().ok()?))).collect();
            // A graph pads a batch to its longest text.
            sequences.sort_by_key(|(_, ids)| std::cmp::Reverse(ids.len()));
            let (order, sequences): (Vec<_>, Vec<_>) = sequences.into_iter().unzip();
            let vectors: Vec<_> = batches(&sequences)
                .into_par_iter()
                .with_max_len(1)
                .map(|batch| if stop() { Err(Error::fatal("embedding was interrupted")) } else { self.run(batch) })
                .collect::<Result<_>>()?;
            let mut placed = vec![Vec::new(); texts.len()];
            order.into_iter().zip(vectors.into_iter().flatten()).for_each(|(text, vector)| placed[text] = vector);
            Ok(encoded.into_iter().zip(placed).map(|(ids, vector)| self.answer(&ids?, vector)).collect())
        })
    }

    fn run(&self, batch: &[&[u32]]) -> Result<Vec<Vec<f32>>> {
        let pool = |states: &[f32], width| self.head.apply(states, width);
        match &self.network {
            Network::Encoder(encoder) => encoder.run(batch, pool),
            Network::Graph(graph) => graph.run(batch, pool),
        }
    }

    fn answer(&self, ids: &[u32], vector: Vec<f32>) -> Result<Embedding, String> {
        if !vector.iter().all(|value| value.is_finite()) {
            return Err("the model's vector holds a value that is not a number".into());
        }
        Ok(Embedding { vector, tokens: self.tokenizer.without_markers(ids) })
    }
}

impl Network {
    fn load(path: &Path, architecture: Option<&Architecture>, recipe: &Recipe) -> Result<Self> {
        let encoder = match architecture {
            Some(architecture) if path.extension().is_some_and(|extension| extension == "safetensors") => {
                Some(Encoder::load(architecture, &mut Weights::safetensors(path)?)?)
            }
            // A graph that is quantised, rewritten or has weights of its own is run as it stands.
            Some(architecture) => Weights::onnx(path).and_then(|mut weights| {
                Encoder::load(architecture, &mut weights).ok().filter(|_| !weights.has_matrices())
            }),
            None => None,
        };
        Ok(match encoder {
            Some(encoder) => Self::Encoder(Box::new(encoder)),
            None => Self::Graph(Box::new(Graph::load(path, recipe.padding())?)),
        })
    }
}

/// The file of weights, then the file of data beside it if it has one.
fn weight_files(files: &Files, recipe: &Recipe, known_architecture: bool) -> Result<Vec<PathBuf>> {
    if known_architecture && let Some(path) = files.get(&recipe.file("model.safetensors"))? {
        return Ok(vec![path]);
    }
    for name in ["onnx/model.onnx", "model.onnx"] {
        if let Some(path) = files.get(&recipe.file(name))? {
            let data = files.get(&recipe.file(&format!("{name}_data")))?;
            return Ok([path].into_iter().chain(data).collect());
        }
    }
    Err(Error::job("it has no onnx/model.onnx or model.onnx")
        .help("without one, only BERT, DistilBERT, MPNet and RoBERTa models can be read, from model.safetensors"))
}

/// Cuts sequences, longest first, into batches, which are smaller where a core would otherwise get none.
fn batches<'a>(mut sequences: &'a [&'a [u32]]) -> Vec<&'a [&'a [u32]]> {
    let tokens: usize = sequences.iter().map(|ids| ids.len()).sum();
    let budget = BATCH_TOKENS.min(tokens.div_ceil(cores()));
    let mut batches = Vec::new();
    while let Some(longest) = sequences.first() {
        let (batch, rest) = sequences.split_at((budget / longest.len()).clamp(1, sequences.len()));
        batches.push(batch);
        sequences = rest;
    }
    batches
}

fn digest(settings: &str, files: &[&PathBuf]) -> Result<String> {
    let mut hash = Sha256::new_with_prefix(settings);
    for path in files {
        let mut read = || -> std::io::Result<()> {
            let mut file = BufReader::with_capacity(1 << 18, File::open(path)?);
            while let bytes @ [_, ..] = file.fill_buf()? {
                hash.update(bytes);
                let length = bytes.len();
                file.consume(length);
            }
            Ok(())
        };
        read().context(|| format!("cannot read {}", path.display()))?;
    }
    Ok(hex::encode(hash.finalize()))
}
