//! Views against a list of their elements.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::shape::{coordinates, pick, strides};
use super::*;
use crate::tensor::ProgramId;

/// Seeded, so that every run tries the same cases.
pub(crate) fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn random_shape(rng: &mut Pcg64, longest: usize) -> Vec<usize> {
    (0..rng.random_range(1..=4)).map(|_| rng.random_range(1..=longest)).collect()
}

pub(crate) fn random_layout(rng: &mut Pcg64, shape: &[usize], tiles: usize) -> Layout {
    let axis = rng.random_range(0..shape.len().max(1)) as i64;
    let rule = match rng.random_range(0..if shape.is_empty() { 2 } else { 8 }) {
        0 => return Rule::Tile(rng.random_range(0..tiles)).into(),
        1 => Rule::Linear,
        2 => Rule::AxisLast(axis),
        3 => Rule::Rows(axis),
        4 => Rule::Order(shuffled(rng, shape.len()).into_iter().map(|a| a as i64).collect()),
        kind => {
            let mut left = tiles;
            let mut count = |&size: &usize| {
                let count = rng.random_range(1..=left.min(size + 1));
                left /= count;
                count
            };
            let counts = shape.iter().map(&mut count).collect();
            if kind == 5 {
                Rule::Cyclic {
                    counts,
                    blocks: shape.iter().map(|_| rng.random_range(1..4)).collect(),
                }
            } else {
                Rule::Grid(counts)
            }
        }
    };
    Layout { rule, first_tile: rng.random_range(0..tiles) }
}

fn shuffled(rng: &mut Pcg64, rank: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rank).collect();
    order.shuffle(rng);
    order
}

/// A view, and a label for each of its elements in row-major order.
#[derive(Clone)]
pub(crate) struct Listed<T> {
    pub(crate) view: Tensor,
    pub(crate) elements: Vec<T>,
}

impl<T: Copy> Listed<T> {
    /// The listing of `view`, given the coordinates in this one of each of its elements.
    fn derive(&self, view: Tensor, source: impl Fn(Vec<usize>) -> Vec<usize>) -> Self {
        let strides = strides(self.view.shape());
        let element = |position| {
            let at = source(coordinates(position, view.shape()).to_vec());
            self.elements[at.iter().zip(&strides).map(|(c, s)| c * s).sum::<usize>()]
        };
        Self { elements: (0..view.len()).map(element).collect(), view }
    }

    /// One random view operation, done on both the view and the list.
    pub(crate) fn random_view(&self, rng: &mut Pcg64) -> Self {
        let view = &self.view;
        let shape = self.view.shape();
        let axis = rng.random_range(0..shape.len());
        let along = |change: &dyn Fn(usize) -> usize, mut at: Vec<usize>| {
            at[axis] = change(at[axis]);
            at
        };
        match rng.random_range(0..if view.len() < 2000 && shape.len() < 7 { 8 } else { 5 }) {
            0 | 1 => {
                let order = shuffled(rng, shape.len());
                self.derive(view.permute(&order).unwrap(), |at| pick(&at, &shape::inverse(&order)))
            }
            2 => {
                let start = rng.random_range(0..shape[axis]);
                let step = rng.random_range(1..4);
                let sliced =
                    view.slice(axis, start..shape[axis]).unwrap().step_by(axis, step).unwrap();
                self.derive(sliced, |at| along(&|c| start + c * step, at))
            }
            3 => self.derive(view.reverse(axis).unwrap(), |at| along(&|c| shape[axis] - 1 - c, at)),
            4 => {
                let mut sizes = pick(shape, &shuffled(rng, shape.len()));
                if sizes.len() > 1 && rng.random() {
                    sizes[0] *= sizes.pop().unwrap();
                }
                Self { view: view.reshape(&sizes).unwrap(), elements: self.elements.clone() }
            }
            5 => {
                let wider = [&[rng.random_range(1..4)], shape].concat();
                self.derive(view.broadcast(&wider).unwrap(), |at| at[1..].to_vec())
            }
            6 => {
                // Few positions would make a concatenation, which has a case of its own.
                let size = shape[axis];
                let count = rng.random_range(1..2 * size + 1);
                let positions: Vec<_> = (0..count).map(|_| rng.random_range(0..size)).collect();
                let inner = shape[axis + 1..].iter().product();
                let node = super::tree::Node::picked(&positions, size, inner, view.node.clone());
                let mut picked = Tensor { node, ..view.clone() };
                picked.kind.shape[axis] = count;
                self.derive(picked, |at| along(&|c| positions[c], at))
            }
            _ => {
                let cut = rng.random_range(0..=shape[axis]);
                let start = rng.random_range(0..=cut);
                let size = shape[axis];
                let parts =
                    [view.slice(axis, start..size).unwrap(), view.slice(axis, 0..cut).unwrap()];
                self.derive(Tensor::concat(&parts, axis).unwrap(), |at| {
                    along(&|c| (c + start) % size, at)
                })
            }
        }
    }
}

/// The tile and address of each element, found by locating the whole view at once.
fn places(view: &Tensor) -> Vec<(TileId, usize)> {
    let mut places = vec![None; view.len()];
    view.locate_all(|_, tile, nest| {
        nest.for_each(|point| {
            assert!(places[point.to as usize].replace((tile, point.from as usize)).is_none())
        });
    });
    places.into_iter().map(Option::unwrap).collect()
}

fn random_chain(seed: u64) -> Listed<(TileId, usize)> {
    let rng = &mut Pcg64::seed_from_u64(seed);
    let kind = TensorType::new(DType::F32, random_shape(rng, 9));
    let tiles = rng.random_range(1..40);
    let mapping = Mapping::from_layout(
        &random_layout(rng, &kind.shape, tiles),
        &kind,
        super::TileRange::new(0, tiles),
    );
    let view = mapping.unwrap().bind(kind.dtype, ProgramId::unique(), VarId::new(0));
    let place = |position| {
        let element = view.element(position);
        (element.tile, element.address)
    };
    let stored = Listed { elements: (0..view.len()).map(place).collect(), view };
    (0..rng.random_range(0..7)).fold(stored, |listed, _| listed.random_view(rng))
}

proptest! {
    #![proptest_config(cases(3000))]

    #[test]
    fn a_chain_of_views_finds_the_elements_that_a_list_does(seed: u64) {
        let Listed { view, elements } = random_chain(seed);
        prop_assert_eq!(&places(&view), &elements);
        let distinct: std::collections::BTreeSet<_> = elements.iter().collect();
        prop_assert_eq!(view.repeats(), distinct.len() < elements.len());
    }

    #[test]
    fn a_clone_keeps_each_tile_and_fills_its_storage(seed: u64) {
        let Listed { view, elements } = random_chain(seed);
        let mapping = view.mapping().unwrap();
        let cloned = places(&mapping.preview(DType::F32));
        for (&(tile, address), &(original_tile, _)) in cloned.iter().zip(&elements) {
            prop_assert_eq!(tile, original_tile);
            prop_assert!(mapping.footprint().addresses(tile).contains(&address));
        }
        let mut addresses: Vec<usize> = cloned.iter().map(|&(_, address)| address).collect();
        addresses.sort_unstable();
        prop_assert!(addresses.into_iter().eq(0..mapping.footprint().len()));
    }
}

#[test]
fn the_linear_mapping_is_that_of_poplibs() {
    for (dtype, len, tiles, used, first) in [
        (DType::F32, 100, 1472, 3, [0, 32, 66]),
        (DType::F16, 1001, 16, 15, [0, 64, 132]),
        (DType::F32, 47106, 1472, 1386, [0, 32, 66]),
        (DType::F16, 1_000_000, 1472, 1471, [0, 676, 1356]),
    ] {
        let cuts = Grain::of(dtype).cuts(len, tiles);
        assert_eq!((cuts.len() - 1, &cuts[..3]), (used, &first[..]));
    }
}

#[test]
fn axis_last_swaps_and_does_not_roll() {
    let kind = TensorType::new(DType::F32, [4, 3, 32]);
    let x = Mapping::from_layout(&"axis-last:0".parse().unwrap(), &kind, TileRange::new(0, 4))
        .unwrap()
        .preview(kind.dtype);
    for position in 0..kind.len() {
        let [a, b, c] = coordinates(position, &kind.shape)[..] else { unreachable!() };
        let expected = Location { slot: 0, tile: TileId::new(c / 8), address: 12 * c + 4 * b + a };
        assert_eq!(x.element(position), expected);
    }
}

#[test]
fn a_transposed_and_flattened_tensor_takes_a_few_nests_a_tile() {
    let x = Mapping::linear(&TensorType::new(DType::F32, [4096, 4096]), TileRange::new(0, 1472))
        .preview(DType::F32);
    let mut nests = 0;
    x.permute(&[1, 0]).unwrap().flatten().locate_all(|_, _, _| nests += 1);
    assert!(nests <= 3 * 1472, "{nests}");
}

#[test]
fn a_cyclic_layout_deals_blocks_in_turn() {
    let rng = &mut Pcg64::seed_from_u64(0);
    for _ in 0..200 {
        let kind = TensorType::new(DType::F32, random_shape(rng, 14));
        let mut draw =
            |most: usize| (0..kind.rank()).map(|_| rng.random_range(1..=most)).collect::<Vec<_>>();
        let counts = draw(4);
        let blocks = draw(5);
        let layout = Rule::Cyclic { counts: counts.clone(), blocks: blocks.clone() }.into();
        let mapping = Mapping::from_layout(&layout, &kind, TileRange::new(0, 4096)).unwrap();
        for (position, (tile, _)) in places(&mapping.preview(kind.dtype)).into_iter().enumerate() {
            let at = coordinates(position, &kind.shape);
            let dealt = (0..kind.rank())
                .fold(0, |tile, axis| tile * counts[axis] + at[axis] / blocks[axis] % counts[axis]);
            assert_eq!(tile.index(), dealt, "{layout} of {kind}");
        }
    }
}
