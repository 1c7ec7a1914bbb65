//! The inputs and outputs of a language model, by the names that exporters give them.

use crate::error::{Result, ensure, invalid};
use crate::model::graph::{Dim, Graph, Input, Node, Weight};
use crate::model::settings::Settings;
use crate::model::weights::Weights;
use crate::names::op_keyword;
use crate::ops::attribute::AttributeValue;
use crate::tensor::{Array, DType};

pub(crate) const TOKENS: &str = "input_ids";
pub(super) const MASK: &str = "attention_mask";
pub(super) const POSITIONS: &str = "position_ids";
/// The places in the cache of the new tokens.
const SLOTS: &str = "cache_position";
/// A merged decoder has one branch for a prompt, and one for a later token.
const HAS_PAST: &str = "use_cache_branch";
const PAST: &str = "past";

pub(super) struct Ports {
    /// The first output that is no cache.
    pub(super) logits: String,
    pub(super) caches: Vec<Cache>,
    /// Whether its attention takes a cache of the full size, and writes the new tokens into that.
    pub(super) writes_its_own: bool,
}

pub(super) struct Cache {
    pub(super) past: String,
    pub(super) present: String,
    /// The axis of tokens.
    pub(super) axis: usize,
    head_size: Option<usize>,
}

impl Ports {
    pub(super) fn of(graph: &Graph, settings: &Settings) -> Result<Self> {
        ensure!(
            graph.inputs.iter().any(|input| input.name == TOKENS),
            "--context is for a language model, and this has no input `{TOKENS}`"
        );
        let pasts: Vec<_> =
            graph.inputs.iter().filter(|input| input.name.starts_with(PAST)).collect();
        ensure!(
            !pasts.is_empty(),
            "--context needs a model with a cache, whose inputs are called `past_key_values…`; export it \
             with its past, as optimum's task `text-generation-with-past` does"
        );
        let mut caches = Vec::new();
        for (nth, past) in pasts.iter().enumerate() {
            let rank = past.shape.as_ref().map_or(0, Vec::len);
            ensure!(
                rank >= 3,
                "the cache `{}` needs axes of sequences, tokens and features",
                past.name
            );
            caches.push(Cache {
                past: past.name.clone(),
                present: present_of(graph, settings, past, nth, pasts.len())?,
                axis: rank - 2,
                head_size: grouped_attention(graph, &past.name)
                    .and_then(|node| head_size(graph, node)),
            });
        }
        let writes_its_own = grouped_attention(graph, &caches[0].past).is_some();
        let is_no_cache = |output: &&String| caches.iter().all(|cache| cache.present != **output);
        let logits = settings.outputs_of(graph).iter().find(is_no_cache).cloned();
        let logits = logits.ok_or_else(|| invalid!("the model has no output but its caches"))?;
        let ports = Self { logits, caches, writes_its_own };
        ports.check_free(graph, settings)?;
        Ok(ports)
    }

    /// Refuses values and sizes for what `--context` decides.
    fn check_free(&self, graph: &Graph, settings: &Settings) -> Result<()> {
        for name in settings.values.keys() {
            let is_cache = self.caches.iter().any(|cache| cache.past == *name);
            ensure!(
                !is_cache && ![MASK, POSITIONS, SLOTS, HAS_PAST].contains(&name.as_str()),
                "under --context the tiles make `{name}`; leave its values out"
            );
        }
        let bound = self.bound(graph, 1, [1; 3]);
        let has = |graph: &Graph, name: &str| {
            let mut dims = graph.inputs.iter().flat_map(|input| input.shape.iter().flatten());
            dims.any(|dim| matches!(dim, Dim::Named(own) if own == name))
        };
        match settings.dims.keys().find(|name| has(graph, name) && !has(&bound, name)) {
            Some(name) => {
                Err(invalid!("--context and --batch give `{name}` its size; leave out its --dim"))
            }
            None => Ok(()),
        }
    }

    /// The graph for so many tokens in the past, new ones, and both together.
    pub(super) fn bound(
        &self,
        graph: &Graph,
        batch: usize,
        [past, new, total]: [usize; 3],
    ) -> Graph {
        let mut graph = graph.clone();
        let mut known = Vec::new();
        for input in &mut graph.inputs {
            let sizes = match input.name.as_str() {
                TOKENS | POSITIONS => vec![batch, new],
                MASK => vec![batch, total],
                SLOTS => {
                    let slots: Vec<_> = (total - new..total).map(|slot| slot as i64).collect();
                    known.extend(
                        Array::from_numbers(input.dtype, &[new], &slots)
                            .map(|slots| (SLOTS, slots)),
                    );
                    continue;
                }
                HAS_PAST => {
                    let flag = Array::from_numbers(DType::Bool, &[1], &[i64::from(total > new)]);
                    known.extend(flag.map(|flag| (HAS_PAST, flag)));
                    continue;
                }
                name => {
                    if let Some(cache) = self.caches.iter().find(|cache| cache.past == name) {
                        cache.bind(input, batch, past);
                    }
                    continue;
                }
            };
            input.shape = Some(sizes.into_iter().map(Dim::Fixed).collect());
        }
        for (name, values) in known {
            graph.inputs.retain(|input| input.name != name);
            let values = Weights::Held(values);
            graph.weights.push(Weight { name: name.to_owned(), values, is_marked_trainable: None });
        }
        graph
    }
}

impl Cache {
    fn bind(&self, input: &mut Input, batch: usize, tokens: usize) {
        let Some(shape) = &mut input.shape else { return };
        shape[0] = Dim::Fixed(batch);
        shape[self.axis] = Dim::Fixed(tokens);
        if let (Dim::Named(_), Some(size)) = (&shape[self.axis + 1], self.head_size) {
            shape[self.axis + 1] = Dim::Fixed(size);
        }
    }
}

/// It has the past's name with another start or, failing that, its place among the last outputs.
fn present_of(
    graph: &Graph,
    settings: &Settings,
    past: &Input,
    nth: usize,
    count: usize,
) -> Result<String> {
    let names = ["past_key_values", PAST].map(|start| past.name.replacen(start, "present", 1));
    let outputs = settings.outputs_of(graph);
    let by_name = outputs.iter().chain(&graph.outputs).find(|output| names.contains(output));
    let first = outputs.len().checked_sub(count).filter(|&first| first > 0);
    let present = by_name.or(first.map(|first| &outputs[first + nth]));
    present
        .cloned()
        .ok_or_else(|| invalid!("no output is the present of the cache `{}`", past.name))
}

fn grouped_attention<'a>(graph: &'a Graph, past: &str) -> Option<&'a Node> {
    let reader = graph.nodes.iter().find(|node| node.inputs.iter().any(|input| input == past))?;
    (op_keyword(&reader.op_type) == op_keyword("GroupQueryAttention")).then_some(reader)
}

/// onnxruntime-genai leaves it symbolic. The product that follows the attention takes all the heads.
fn head_size(graph: &Graph, attention: &Node) -> Option<usize> {
    let integer = |node: &Node, name: &str| match node
        .attributes
        .iter()
        .find(|attribute| attribute.name == name)?
        .value
    {
        AttributeValue::Int(value) => usize::try_from(value).ok(),
        _ => None,
    };
    let output = attention.outputs.first()?;
    let product = graph.nodes.iter().find(|node| node.inputs.first() == Some(output))?;
    let rows_of_weight = || {
        let weight =
            graph.weights.iter().find(|weight| Some(&weight.name) == product.inputs.get(1))?;
        weight.values.kind().shape.first().copied()
    };
    integer(product, "K").or_else(rows_of_weight)?.checked_div(integer(attention, "num_heads")?)
}
