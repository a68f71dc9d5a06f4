//! `--graph`: the three Graphviz files that Puppet writes, with each edge's origin as its label.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use petgraph::visit::EdgeRef;

use super::{Graph, Origin};
use crate::model::Model;

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

impl Graph {
    pub fn write_dot_files(&self, model: &Model, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder).with_context(|| format!("Could not create {}", folder.display()))?;
        for name in ["resources", "relationships", "expanded_relationships"] {
            let expanded = name == "expanded_relationships";
            let node_name = |node| {
                quoted(&if expanded {
                    self.label(model, node)
                } else {
                    model.index[self.dag[node].position].to_string()
                })
            };
            let mut text = format!("digraph {name} {{\n");
            for node in self.dag.node_indices().filter(|node| expanded || !self.dag[*node].is_end) {
                writeln!(text, "    {};", node_name(node))?;
            }
            for edge in self.dag.edge_references() {
                let origin = edge.weight().origin;
                let is_order = matches!(origin, Origin::Declared(_) | Origin::Automatic(_));
                let leads_inward = !is_order && !self.dag[edge.target()].is_end;
                if expanded || (if name == "resources" { leads_inward } else { is_order }) {
                    let (from, to) = (node_name(edge.source()), node_name(edge.target()));
                    writeln!(text, "    {from} -> {to} [label={}];", quoted(&origin.name()))?;
                }
            }
            text.push_str("}\n");
            ragent_api::atomic::write(&folder.join(format!("{name}.dot")), text.as_bytes(), 0o640)?;
        }
        Ok(())
    }
}
