//! Cuts the drawing of a graph down to the part that someone asks about.

use anyhow::{Context, Result};
use petgraph::visit::EdgeRef;

use super::{Cycle, Graph};
use crate::model::Model;

#[derive(Clone, Debug, Default)]
pub enum Focus {
    #[default]
    Everything,
    /// What is at most `depth` relationships away from a resource or from its containers.
    Around {
        reference: String,
        depth: u32,
    },
    Cycles,
}

impl Graph {
    /// By node: whether it is drawn.
    pub(super) fn focus_on(&self, model: &Model, focus: &Focus, cycles: &[Cycle]) -> Result<Vec<bool>> {
        let mut drawn = vec![matches!(focus, Focus::Everything); self.dag.node_count()];
        match focus {
            Focus::Everything => {}
            Focus::Cycles => {
                let ends =
                    cycles.iter().flat_map(|cycle| &cycle.edges).filter_map(|edge| self.dag.edge_endpoints(*edge));
                for (from, _) in ends {
                    drawn[from.index()] = true;
                }
            }
            Focus::Around { reference, depth } => {
                let centre = model.resolve(reference).or_else(|| model.resolve_path(reference));
                let centre = centre.with_context(|| format!("Could not draw the graph: there is no {reference}"))?;
                let near = self.neighbourhood(model, centre, *depth);
                for node in self.dag.node_indices() {
                    drawn[node.index()] = near[self.dag[node].position];
                }
            }
        }
        Ok(drawn)
    }

    /// By position. A container brings its other contents along only if it is the centre.
    fn neighbourhood(&self, model: &Model, centre: usize, depth: u32) -> Vec<bool> {
        let holders = |at: usize| model.members[at].containers.iter().copied().chain(model.members[at].generated_by);
        let mut near = vec![false; model.members.len()];
        let mut next: Vec<_> =
            (0..near.len()).filter(|&at| at == centre || holders(at).any(|it| it == centre)).collect();
        for _ in 0..=depth {
            while let Some(position) = next.pop() {
                if !near[position] {
                    near[position] = true;
                    next.extend(holders(position));
                }
            }
            for edge in self.dag.edge_references() {
                let ends = [edge.source(), edge.target()].map(|node| self.dag[node].position);
                if edge.weight().origin.is_relationship() && near[ends[0]] != near[ends[1]] {
                    next.extend(ends);
                }
            }
            if next.is_empty() {
                break;
            }
        }
        near
    }
}
