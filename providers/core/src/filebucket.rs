//! The `filebucket` type: a named place for backups.

use std::path::PathBuf;

use ragent_api::{Attribute, Params, Provider, Resource, Result, Schema, ensure};
use ragent_base::remote::BucketServer;

static SCHEMA: Schema = Schema {
    kind: "Filebucket",
    doc: "A store for files' `backup`. One called `puppet`, in `clientbucketdir`, always exists.",
    attributes: &[
        Attribute::namevar("name", "What files call it."),
        Attribute::parameter("path", "A local directory (default `clientbucketdir`), or `false` for a server."),
        Attribute::parameter("server", "With `path => false`. Default: the run's."),
        Attribute::parameter("port", "The server's port."),
    ],
    ignores_files: true,
    is_read_early: |_, _| true,
    ..Schema::DEFAULT
};

#[derive(Clone, PartialEq)]
pub enum Bucket {
    /// `None` is `clientbucketdir`.
    Local(Option<PathBuf>),
    Remote(BucketServer),
}

impl Bucket {
    pub fn parse(params: &Params) -> Result<Self> {
        let path = params.text("path")?;
        if path.as_deref() != Some("false") {
            ensure!(path.as_ref().is_none_or(|path| path.starts_with('/')), "Filebucket paths must be absolute");
            return Ok(Self::Local(path.map(PathBuf::from)));
        }
        let port = params.integer("port")?.map(u16::try_from).transpose();
        let port = port.map_err(|_| params.invalid("port", "a port number"))?;
        Ok(Self::Remote(BucketServer { server: params.text("server")?, port }))
    }
}

pub struct Filebuckets;

impl Provider for Filebuckets {
    type Spec = Bucket;

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Bucket> {
        Bucket::parse(&resource.params)
    }
}
