//! Capabilities for changes other than one resource's own step.

use anyhow::Result;

use crate::provider::erased::{Erased, erase, own, own_all};
use crate::{AnySpec, AnyState, AnyStep, CatalogIndex, Change, Provider, Reader, Writer};

/// For resources that are only known when their parent's turn comes, such as a directory's files.
pub trait Children: Provider {
    /// They are applied right after the parent, and their failures and events count as its own.
    fn children(&self, spec: &Self::Spec, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Child<Self::Spec>>>;

    /// The type of a child, where that is not the type of its parent.
    fn child_kind(&self, _child: &Self::Spec) -> Option<&'static str> {
        None
    }
}

pub struct Child<Spec> {
    pub title: String,
    pub spec: Spec,
    /// An earlier child whose failure holds this one back.
    pub after: Option<usize>,
}

impl<P: Children> Children for Erased<P> {
    fn children(&self, spec: &AnySpec, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Child<AnySpec>>> {
        let children = self.0.children(own(spec), catalog, host)?.into_iter();
        Ok(children.map(|Child { title, spec, after }| Child { title, spec: erase(spec), after }).collect())
    }

    fn child_kind(&self, child: &AnySpec) -> Option<&'static str> {
        self.0.child_kind(own(child))
    }
}

/// For a type that acts on notifications. Its schema must say that it `refreshes`.
pub trait Refresh: Provider {
    /// The step to take, on fresh state. `applied` are the resource's own changes in this run.
    fn refresh(
        &self,
        spec: &Self::Spec,
        state: &Self::State,
        applied: &[Change],
        host: &Reader,
    ) -> Result<Option<Self::Step>>;
}

impl<P: Refresh> Refresh for Erased<P> {
    fn refresh(&self, spec: &AnySpec, state: &AnyState, applied: &[Change], host: &Reader) -> Result<Option<AnyStep>> {
        Ok(self.0.refresh(own(spec), own(state), applied, host)?.map(erase))
    }
}

pub type AnyBatching = dyn Batching<Spec = AnySpec, State = AnyState, Step = AnyStep>;

/// For a type whose steps are cheaper together.
pub trait Batching: Provider {
    /// Steps with the same key go to `apply_batch` together, if their resources are neighbours in the run
    /// with no order between them.
    fn batch_key(&self, step: &Self::Step) -> Option<String>;

    /// On an error each resource is planned again and applied singly.
    fn apply_batch(&self, steps: &[&Self::Step], host: &mut Writer) -> Result<()>;

    /// How many resources a batch may span.
    fn batch_limit(&self) -> usize {
        usize::MAX
    }

    /// Whether a step can change what its neighbours find, as an install does by its dependencies.
    /// A batch then ends at a resource that is in sync, and goes through [`Batching::divide_batch`].
    fn affects_neighbours(&self) -> bool {
        false
    }

    /// The sizes of the consecutive parts that end as their steps would one by one. Each part after the first is
    /// planned and divided again in its turn. On an error, every step goes alone.
    fn divide_batch(&self, steps: &[&Self::Step], _host: &mut Writer) -> Result<Vec<usize>> {
        Ok(vec![steps.len()])
    }

    /// May start on what nobody can see of a batch. [`Batching::apply_batch`] follows, with the same steps.
    fn prepare_batch(&self, _steps: &[&Self::Step], _host: &mut Writer) {}
}

impl<P: Batching> Batching for Erased<P> {
    fn batch_key(&self, step: &AnyStep) -> Option<String> {
        self.0.batch_key(own(step))
    }

    fn apply_batch(&self, steps: &[&AnyStep], host: &mut Writer) -> Result<()> {
        self.0.apply_batch(&own_all(steps), host)
    }

    fn batch_limit(&self) -> usize {
        self.0.batch_limit()
    }

    fn affects_neighbours(&self) -> bool {
        self.0.affects_neighbours()
    }

    fn divide_batch(&self, steps: &[&AnyStep], host: &mut Writer) -> Result<Vec<usize>> {
        self.0.divide_batch(&own_all(steps), host)
    }

    fn prepare_batch(&self, steps: &[&AnyStep], host: &mut Writer) {
        self.0.prepare_batch(&own_all(steps), host);
    }
}
