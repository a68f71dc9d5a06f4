//! Which Deferred values can wait for their resource's turn.

use ragent_api::{Params, is_metaparameter};

/// What decides the paths of a recursive file, which every purge and tidy must know beforehand.
const SHAPE_OF_A_TREE: [&str; 9] =
    ["ensure", "ignore", "links", "max_files", "recurse", "recurselimit", "source", "sourceselect", "target"];
/// A concat_file hands its other parameters to the File that it generates.
const SHAPE_OF_A_CONCAT: [&str; 6] = ["create_empty_file", "ensure", "ensure_newline", "force", "format", "order"];

/// Whether the parameter is read before the run starts. Puppet can't wait for these either: it fails on them.
pub fn is_read_early(kind: &str, params: &Params, name: &str) -> bool {
    let by_type = match kind {
        "Filebucket" | "Resources" | "Tidy" => true,
        "File" => params.has("recurse") && SHAPE_OF_A_TREE.contains(&name),
        "Concat_file" => SHAPE_OF_A_CONCAT.contains(&name),
        "Concat_fragment" | "Host" | "Mailalias" | "Mount" | "Ssh_authorized_key" | "Sshkey" | "Yumrepo" => {
            name == "target"
        }
        _ => false,
    };
    by_type || is_metaparameter(name) || matches!(name, "name" | "path" | "provider")
}
