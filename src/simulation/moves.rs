//! The one kind of change that every search makes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::prepared::Prepared;
use crate::engine::Host;
use crate::error::Result;
use crate::graph::NodeId;
use crate::lower::Places;
use crate::model::settings::Setting;
use crate::ops::{Algorithm, Plan, ValueId};
use crate::tensor::Layout;

/// `None`, and the default plan, take a choice back.
#[derive(Clone, PartialEq)]
pub(crate) enum Move {
    /// A setting, as the user would give it. All other choices then follow from the settings again.
    Set(Setting),
    /// Other places make another network, whose layouts, algorithms and plans are those of the settings.
    Place(Places),
    Layout(Arc<[ValueId]>, Option<Layout>),
    Algorithm(Arc<[NodeId]>, Option<Algorithm>),
    Plan(Arc<[NodeId]>, Plan),
}

impl Move {
    /// The default, unless it chooses a plan.
    pub(crate) fn plan(&self) -> Plan {
        if let Self::Plan(_, plan) = self { plan.clone() } else { Plan::default() }
    }
}

impl Prepared {
    /// The settings among the moves are made together, and first. `host` makes any costings that their places take.
    pub(crate) fn after(&self, moves: &[Move], host: &Host) -> Result<Self> {
        let mut settings = Vec::new();
        let mut places = None;
        for step in moves {
            match step {
                Move::Set(setting) => settings.push(setting.clone()),
                Move::Place(own) => places = Some(own),
                _ => {}
            }
        }
        let has_settings = !settings.is_empty();
        let forward = if has_settings {
            self.simulation().clone().with_all(settings).on_host(host.clone()).forward()?
        } else {
            self.forward.clone()
        };
        let mut moved = match places {
            Some(places) => forward.deployed(Some(places.clone()), None)?,
            None if has_settings => forward.placed()?,
            None => self.clone(),
        };
        for step in moves {
            let choices = &mut moved.choices;
            match step {
                Move::Set(_) | Move::Place(_) => {}
                Move::Layout(tensors, layout) => {
                    choose(&mut choices.layouts, tensors, layout.as_ref())
                }
                Move::Algorithm(nodes, algorithm) => {
                    choose(&mut choices.algorithms, nodes, algorithm.as_ref())
                }
                Move::Plan(nodes, plan) => {
                    choose(
                        &mut choices.plans,
                        nodes,
                        Some(plan).filter(|&plan| *plan != Plan::default()),
                    );
                }
            }
        }
        Ok(moved)
    }
}

fn choose<K: Ord + Copy, V: Clone>(
    choices: &mut BTreeMap<K, V>,
    subjects: &[K],
    value: Option<&V>,
) {
    for &subject in subjects {
        match value {
            Some(value) => choices.insert(subject, value.clone()),
            None => choices.remove(&subject),
        };
    }
}
