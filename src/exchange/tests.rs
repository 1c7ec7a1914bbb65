//! An independent checker: it lists every element, and knows nothing of nests or queues.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;
use crate::Simulation;
use crate::files::has_extension;
use crate::tensor::tests::{Listed, cases, random_layout, random_shape};
use crate::tensor::{DType, Mapping, ProgramId, RegionsBuilder, Tensor, TensorType, TileId, VarId};
use crate::tiles::Target;

fn mapped(layout: &str, shape: &[usize], target: &Target) -> Mapping {
    let kind = TensorType::new(DType::F32, shape);
    Mapping::from_layout(&layout.parse().unwrap(), &kind, target.all_tiles()).unwrap()
}

fn route(source: Tensor, destination: &Mapping) -> Route {
    Route::new(source, destination.holdings(), Delivery::Copy)
}

fn cost(source: Tensor, destination: &Mapping, target: &Target) -> ExchangeCost {
    ExchangeCost::of(&[route(source, destination)], target, |_| {}).unwrap()
}

/// Bytes by sender and set of receivers.
type Messages = BTreeMap<(TileId, Vec<TileId>), u64>;

/// Fails if a port is booked twice, or runs faster than the hardware allows.
fn check_schedule(routes: &[Route], target: &Target) -> (ExchangeCost, Messages) {
    let mut messages = Messages::new();
    let mut ports = BTreeMap::<_, Vec<_>>::new();
    let cost = ExchangeCost::of(routes, target, |booking| {
        let receivers: Vec<TileId> = booking.receivers().collect();
        let listens =
            |tile: usize| receivers.contains(&TileId::new(tile)) || tile == booking.sender.index();
        let paired = receivers.len() >= 4 && receivers.iter().all(|tile| listens(tile.index() ^ 1));
        assert!((booking.end - booking.start) * if paired { 8 } else { 4 } >= booking.bytes);
        for port in receivers.iter().map(|&tile| ("in", tile)).chain([("out", booking.sender)]) {
            ports.entry(port).or_default().push((booking.start, booking.end));
        }
        assert!(messages.insert((booking.sender, receivers), booking.bytes).is_none());
    })
    .unwrap();
    for (port, mut times) in ports {
        times.sort_unstable();
        let mut free_at = 0;
        for (start, end) in times {
            assert!(free_at <= start, "{port:?} is booked twice");
            free_at = end;
        }
        assert!(free_at <= cost.schedule_cycles);
    }
    assert!(cost.bound_cycles <= cost.schedule_cycles);
    (cost, messages)
}

proptest! {
    #![proptest_config(cases(600))]

    #[test]
    fn each_tile_gets_each_element_once_and_no_port_is_booked_twice(seed: u64) {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let target = Target::default().with_tiles(2 * rng.random_range(1..12)).unwrap();
        let target = target.with_ipus(rng.random_range(1..4)).unwrap();
        let layout = |rng: &mut Pcg64, shape: &[usize]| {
            mapped(&random_layout(rng, shape, target.total_tiles()).to_string(), shape, &target)
        };
        let shape = random_shape(rng, 9);
        let x = layout(rng, &shape).bind(DType::F32, ProgramId::unique(), VarId::new(0));
        let place = |position| {
            let element = x.element(position);
            (element.tile, element.address as u32)
        };
        let stored = Listed { elements: (0..x.len()).map(place).collect(), view: x.clone() };
        let memory: Vec<u32> = (0..x.len() as u32).collect();

        let mut wanted_by = BTreeMap::<_, BTreeSet<_>>::new();
        let mut routes = Vec::new();
        for _ in 0..rng.random_range(1..3) {
            let source = (0..rng.random_range(0..4)).fold(stored.clone(), |view, _| view.random_view(rng));
            let destination = layout(rng, source.view.shape());
            let route = route(source.view, &destination);
            let mut moved = vec![u32::MAX; source.elements.len()];
            for (tile, pattern) in route.wanted.tiles() {
                let buffer = bytemuck::cast_slice_mut(&mut moved[destination.footprint().addresses(tile)]);
                route.deliver(pattern, &[bytemuck::cast_slice(&memory)], buffer);
            }
            for (position, &(holder, address)) in source.elements.iter().enumerate() {
                let placed = destination.preview(DType::F32).element(position);
                prop_assert_eq!(moved[placed.address], address);
                if placed.tile != holder {
                    wanted_by.entry((holder, address)).or_default().insert(placed.tile);
                }
            }
            routes.push(route);
        }

        let mut listed = BTreeMap::new();
        for Parcel { sender, receivers, addresses, .. } in parcels(&routes, &target).unwrap() {
            prop_assert!(addresses.is_sorted());
            let receivers: BTreeSet<TileId> = receivers.into_iter().collect();
            listed.extend(addresses.iter().map(|&at| ((sender, at as u32), receivers.clone())));
        }
        prop_assert_eq!(&listed, &wanted_by);

        let mut expected = Messages::new();
        for ((holder, _), tiles) in wanted_by {
            *expected.entry((holder, tiles.into_iter().collect())).or_default() += 4;
        }
        let (cost, booked) = check_schedule(&routes, &target);
        prop_assert_eq!(&booked, &expected);
        for load in &cost.tiles {
            let received = expected.iter().filter(|((_, to), _)| to.contains(&load.tile));
            prop_assert_eq!(load.bytes_received, received.map(|(_, bytes)| bytes).sum::<u64>());
        }
    }
}

/// The sweep's own tests compare its runs with a list of every address.
#[test]
fn strided_views_that_overlap_are_planned_without_listing_their_elements() {
    const LEN: usize = 1 << 29;
    let target = Target::default();
    let x = mapped("tile:0", &[LEN], &target).preview(DType::U8);
    let to_tile = |tile: &str, range: std::ops::Range<usize>, step| {
        let view = x.slice(0, range).unwrap().step_by(0, step).unwrap();
        let destination = mapped(tile, view.shape(), &target);
        route(view, &destination)
    };
    let routes = [
        to_tile("tile:1", 0..LEN - 2, 2),
        to_tile("tile:2", 2..LEN, 2),
        to_tile("tile:2", 1..LEN, 4),
    ];
    let (_, messages) = check_schedule(&routes, &target);
    let to = |tiles: &[usize]| (TileId::new(0), tiles.iter().copied().map(TileId::new).collect());
    let len = LEN as u64;
    let expected = [(to(&[1]), 1), (to(&[1, 2]), len / 2 - 2), (to(&[2]), len / 4 + 1)];
    assert_eq!(messages, Messages::from(expected));
}

#[test]
fn a_multicast_to_whole_pairs_runs_at_double_width() {
    let target = Target::default();
    let row =
        mapped("tile:0", &[1, 1000], &target).preview(DType::F32).broadcast(&[4, 1000]).unwrap();
    let cycles =
        |layout| cost(row.clone(), &mapped(layout, &[4, 1000], &target), &target).schedule_cycles;
    assert_eq!(
        [cycles("grid:4x1@4"), cycles("grid:4x1@5"), cycles("grid:2x1@4")],
        [500, 1000, 1000]
    );
}

#[test]
fn a_strided_copy_costs_more_than_a_contiguous_one_of_the_same_bytes() {
    let target = Target::default();
    let x = mapped("tile:0", &[2000], &target).preview(DType::F32);
    for destination in ["tile:0", "tile:1"] {
        let cycles = |view: Tensor| {
            let cost = cost(view, &mapped(destination, &[1000], &target), &target);
            cost.schedule_cycles
                + cost.tiles.iter().map(|t| t.pack_cycles + t.place_cycles).sum::<u64>()
        };
        assert!(cycles(x.step_by(0, 2).unwrap()) > 2 * cycles(x.slice(0, 0..1000).unwrap()));
    }
}

#[test]
fn a_transposition_is_scheduled_close_to_its_bound() {
    let target = Target::default().with_tiles(200).unwrap();
    let x = mapped("linear", &[700, 700], &target).preview(DType::F32);
    let (cost, _) =
        check_schedule(&[route(x, &mapped("order:1,0", &[700, 700], &target))], &target);
    assert!(cost.schedule_cycles * 4 <= cost.bound_cycles * 5, "{}", cost.schedule_cycles);
}

#[test]
fn more_sets_of_receivers_than_may_contend_at_once_are_all_served() {
    const TILES: usize = 12;
    let target = Target::default();
    let x = mapped("grid:4@100", &[1 << TILES], &target).preview(DType::F32);
    // Element `i` goes to the tiles whose bits `i` has.
    let mut wanted = RegionsBuilder::default();
    for tile in 0..TILES {
        for i in (0..x.len()).filter(|i| i >> tile & 1 == 1) {
            wanted.run(i..i + 1);
        }
        wanted.give_to(TileId::new(tile));
    }
    let route = Route::new(x, wanted.overlapping().into(), Delivery::Operand);
    let (cost, messages) = check_schedule(&[route], &target);
    assert_eq!(messages.len(), (1 << TILES) - 1);
    assert!(cost.tiles[..TILES].iter().all(|load| load.bytes_received == 4 << (TILES - 1)));
}

/// Checks each distinct exchange of a program, and counts their messages.
fn check_program(simulation: &Simulation) -> usize {
    let program = simulation.prepare().unwrap().lower(&simulation.host).unwrap().program;
    let mut seen = HashSet::new();
    let mut count = 0;
    for step in
        program.steps.iter().filter(|step| seen.insert(ExchangeCost::structure(step.routes())))
    {
        let (cost, messages) = check_schedule(step.routes(), &program.target);
        let ipu = |tile: &TileId| tile.index() / program.target.tiles;
        let mut sent = BTreeMap::<TileId, u64>::new();
        let mut received = BTreeMap::<TileId, u64>::new();
        let mut crosses = false;
        for ((sender, receivers), bytes) in &messages {
            *sent.entry(*sender).or_default() += bytes;
            for &tile in receivers {
                *received.entry(tile).or_default() += bytes;
            }
            crosses |= receivers.iter().any(|tile| ipu(tile) != ipu(sender));
        }
        for load in &cost.tiles {
            assert_eq!(load.bytes_sent, sent.remove(&load.tile).unwrap_or(0));
            assert_eq!(load.bytes_received, received.remove(&load.tile).unwrap_or(0));
        }
        assert!(sent.is_empty() && received.is_empty(), "a tile that takes part has no load");
        assert_eq!((messages.len() as u64, crosses), (cost.messages, cost.bytes_between_ipus > 0));
        count += messages.len();
    }
    count
}

#[test]
fn the_exchanges_of_the_examples_pass_the_checker() {
    let files = std::fs::read_dir("examples").unwrap().map(|entry| entry.unwrap().path());
    let mut messages = 0;
    let mut sorts = 0;
    for path in files.filter(|path| has_extension(path, "toml")) {
        let example = Simulation::load(&path).unwrap();
        let mut variants = vec![("the default", example.clone())];
        let ops = example.cost().unwrap().ops;
        for sort in
            ops.iter().filter(|op| matches!(op.algorithm.as_deref(), Some("merge" | "bitonic")))
        {
            let using = |name| (name, example.clone().algorithm(&sort.name, name));
            variants.extend(["merge", "bitonic", "edge-swap"].map(using));
            sorts += 1;
        }
        for (algorithm, variant) in variants {
            for (tiles, ipus) in [(7, 1), (64, 1), (250, 1), (24, 2)] {
                println!("{} with {algorithm} on {ipus} x {tiles} tiles", path.display());
                messages += check_program(&variant.clone().tiles(tiles).ipus(ipus));
            }
        }
    }
    assert!(messages > 0 && sorts > 0);
}
