//! Orders each product of three or more arrays by its cost: `(a · b) · v` becomes `a · (b · v)`.
//!
//! A tree of contractions is one `einsum` over its leaves, the factors. They are laid in a row, each beside one that it
//! is summed with, and dynamic programming brackets the row. That is optimal for a chain of matrices and vectors,
//! transposed or batched or not. Saturation would need every bracketing as a class to find the same.
//!
//! A product that has a second use is a factor, since it is computed anyway. A long chain is cut into pieces, because
//! the search is cubic. The order as written stays unless another is strictly cheaper.

use rustc_hash::FxHashMap;

use crate::graph::{Builder, Contraction, Graph, Id, Labels, MAX_ELEMENTS, MAX_RANK, Op, Site};

const MAX_FACTORS: usize = 48;

/// One bit for each label.
type LabelSet = u128;

/// The graph with its chains reordered and the site of each that changed, if any did.
pub fn reorder(graph: &Graph) -> Option<(Graph, Vec<Site>)> {
    let links = links(graph);
    if links.values().all(|link| !link.is_inner) {
        return None;
    }
    let (mut copies, mut sites) = (FxHashMap::default(), Vec::new());
    let reordered = graph.rebuild(|builder, id, operands| {
        if let Some(link) = links.get(&id) {
            copies.extend(graph[id].operands.iter().copied().zip(operands.iter().copied()));
            if !link.is_inner
                && link.factors > 2
                && let Some(product) = Chain::ending_at(graph, id, &links).build_if_cheaper(builder, &copies)
            {
                sites.push(builder.site);
                return product;
            }
        }
        builder.add(graph[id].op.clone(), operands)
    });
    (!sites.is_empty()).then(|| (reordered.pruned(), sites))
}

/// A contraction, with the part of its chain that ends at it.
struct Link {
    factors: usize,
    summed_labels: usize,
    /// Whether the chain goes on to its one user.
    is_inner: bool,
}

fn links(graph: &Graph) -> FxHashMap<Id, Link> {
    let uses = graph.use_counts();
    let mut links = FxHashMap::<Id, Link>::default();
    for (id, node) in graph.nodes() {
        let Op::Contract(labels) = &node.op else { continue };
        let mut link = Link { factors: 2, summed_labels: summed(labels).count(), is_inner: false };
        for operand in node.operands.iter().filter(|operand| uses[operand.index()] == 1) {
            let Some(inner) = links.get_mut(operand) else { continue };
            let (factors, summed_labels) = (link.factors + inner.factors - 1, link.summed_labels + inner.summed_labels);
            if factors <= MAX_FACTORS && summed_labels + node.ty.rank() <= LabelSet::BITS as usize {
                (link.factors, link.summed_labels, inner.is_inner) = (factors, summed_labels, true);
            }
        }
        links.insert(id, link);
    }
    links
}

fn summed(labels: &Contraction) -> impl Iterator<Item = u8> {
    labels.left.iter().copied().filter(|label| !labels.result.contains(label))
}

fn set_of(labels: &[u8]) -> LabelSet {
    labels.iter().fold(0, |set, label| set | 1 << label)
}

/// An `einsum` of many factors.
struct Chain {
    factors: Vec<(Id, Labels)>,
    result: Labels,
    /// The extent of each label.
    extents: Vec<usize>,
    cost_as_written: f64,
}

/// The best way to multiply a run of factors.
#[derive(Clone, Copy, Default)]
struct Run {
    /// The labels of its product: those that the result or another factor has too.
    labels: LabelSet,
    cost: f64,
    /// The last factor of its left operand.
    split: usize,
}

impl Chain {
    fn ending_at(graph: &Graph, last: Id, links: &FxHashMap<Id, Link>) -> Chain {
        let extents = graph[last].ty.shape.to_vec();
        let result: Labels = (0..extents.len() as u8).collect();
        let mut pending = vec![(last, result.clone())];
        let mut chain = Chain { factors: Vec::new(), result, extents, cost_as_written: 0.0 };
        while let Some((id, names)) = pending.pop() {
            let node = &graph[id];
            let is_link = id == last || links.get(&id).is_some_and(|link| link.is_inner);
            let (Op::Contract(labels), true) = (&node.op, is_link) else {
                chain.factors.push((id, names));
                continue;
            };
            let mut renamed: FxHashMap<u8, u8> = labels.result.iter().copied().zip(names).collect();
            for (&label, &extent) in labels.left.iter().zip(&graph[node.operands[0]].ty.shape) {
                renamed.entry(label).or_insert_with(|| {
                    chain.extents.push(extent);
                    chain.extents.len() as u8 - 1
                });
            }
            let [left, right] = [&labels.left, &labels.right].map(|list| list.iter().map(|l| renamed[l]).collect());
            let (left, right): (Labels, Labels) = (left, right);
            chain.cost_as_written += chain.cost(set_of(&left) | set_of(&right));
            pending.extend([(node.operands[1], right), (node.operands[0], left)]);
        }
        chain.line_up();
        chain
    }

    /// The multiplications of one contraction over these labels: infinite if the graph cannot hold it.
    fn cost(&self, mut labels: LabelSet) -> f64 {
        let (rank, mut count) = (labels.count_ones() as usize, 1.0);
        while labels != 0 {
            count *= self.extents[labels.trailing_zeros() as usize].max(1) as f64;
            labels &= labels - 1;
        }
        if rank <= MAX_RANK && count < MAX_ELEMENTS as f64 { count } else { f64::INFINITY }
    }

    /// Orders the factors from one end of the chain to the other, which a transposed product does not have them in.
    fn line_up(&mut self) {
        let summed = !set_of(&self.result);
        let touch = |a: &Labels, b: &Labels| set_of(a) & set_of(b) & summed != 0;
        let mut rest = std::mem::take(&mut self.factors);
        while !rest.is_empty() {
            let next = self.factors.last().and_then(|(_, last)| rest.iter().position(|(_, other)| touch(last, other)));
            let neighbours = |&at: &usize| rest.iter().filter(|(_, other)| touch(&rest[at].1, other)).count();
            let next = next.or_else(|| (0..rest.len()).min_by_key(neighbours)).expect("a factor is left");
            self.factors.push(rest.remove(next));
        }
    }

    /// `runs[first][last]` for every run of factors.
    fn runs(&self) -> Vec<Vec<Run>> {
        let sets: Vec<_> = self.factors.iter().map(|(_, labels)| set_of(labels)).collect();
        let union = |sets: &[LabelSet]| sets.iter().fold(0, |union, set| union | set);
        let mut runs = vec![vec![Run::default(); sets.len()]; sets.len()];
        for first in (0..sets.len()).rev() {
            runs[first][first].labels = sets[first];
            for last in first + 1..sets.len() {
                let outside = set_of(&self.result) | union(&sets[..first]) | union(&sets[last + 1..]);
                let labels = union(&sets[first..=last]) & outside;
                let splits = (first..last).map(|split| {
                    let (left, right) = (runs[first][split], runs[split + 1][last]);
                    Run { labels, cost: left.cost + right.cost + self.cost(left.labels | right.labels), split }
                });
                runs[first][last] = splits.min_by(|a, b| a.cost.total_cmp(&b.cost)).expect("a run has two factors");
            }
        }
        runs
    }

    fn build_if_cheaper(&self, builder: &mut Builder, copies: &FxHashMap<Id, Id>) -> Option<Id> {
        let (runs, last) = (self.runs(), self.factors.len() - 1);
        (runs[0][last].cost < self.cost_as_written).then(|| self.build(builder, copies, &runs, 0, last).0)
    }

    /// The product of a run, and its labels. The depth is at most [`MAX_FACTORS`].
    fn build(
        &self,
        builder: &mut Builder,
        copies: &FxHashMap<Id, Id>,
        runs: &[Vec<Run>],
        first: usize,
        last: usize,
    ) -> (Id, Labels) {
        if first == last {
            let (id, labels) = &self.factors[first];
            return (copies[id], labels.clone());
        }
        let run = runs[first][last];
        let (a, left) = self.build(builder, copies, runs, first, run.split);
        let (b, right) = self.build(builder, copies, runs, run.split + 1, last);
        let used: Labels = left.iter().chain(right.iter().filter(|label| !left.contains(label))).copied().collect();
        let result = if last - first + 1 == self.factors.len() {
            self.result.clone()
        } else {
            used.iter().copied().filter(|label| run.labels & 1 << label != 0).collect()
        };
        let local = |labels: &Labels| {
            labels.iter().filter_map(|label| used.iter().position(|other| other == label)).map(|at| at as u8).collect()
        };
        let contraction = Contraction { left: local(&left), right: local(&right), result: local(&result) };
        (builder.add(Op::Contract(contraction), &[a, b]), result)
    }
}
