//! Why a step spends longer on copies than on its exchange or its kernel.

use crate::exchange::Copies;
use crate::profile::StepProfile;
use crate::report::format::{count, counted, percent};
use crate::tiles::Target;

/// Packing or placing is left out if it is less than one part in this many of the copies' cycles.
const WORTH_TELLING: u64 = 4;

/// Packing or placing, as the slowest tile does it.
struct CopyPhase {
    cycles: u64,
    copies: Copies,
    /// These words say who does what, such as "sender packs".
    action: &'static str,
    /// This sentence says why the copies are needed.
    cause: String,
}

pub(super) fn dominate(step: &StepProfile) -> bool {
    let counts = &step.counts;
    counts.copy_cycles > step.phases.kernel.max(counts.sync_cycles + counts.exchange_cycles)
}

/// `pack` and `place` are the copies of the slowest tile in each phase.
pub(super) fn why(step: &StepProfile, [pack, place]: [Copies; 2], target: &Target) -> String {
    let counts = &step.counts;
    let is_local = counts.messages == 0;
    let mut phases = vec![
        CopyPhase {
            cycles: step.phases.pack,
            copies: pack,
            action: "sender packs",
            cause: cause_of_packing(pack, target),
        },
        CopyPhase {
            cycles: step.phases.place,
            copies: place,
            action: "tile places",
            cause: cause_of_placing([pack, place], is_local, target),
        },
    ];
    phases.retain(|phase| phase.cycles >= counts.copy_cycles.div_ceil(WORTH_TELLING));

    let share = percent(counts.copy_cycles, counts.cycles);
    let mut sentences = vec![format!("Copies on the tiles take {share} of this step.")];
    for phase in &phases {
        let cycles = counted(phase.cycles, "cycle");
        sentences.push(format!(
            "The slowest {} {} in {cycles}.",
            phase.action,
            pieces(phase.copies)
        ));
    }
    phases.dedup_by(|later, earlier| later.cause == earlier.cause);
    sentences.extend(phases.into_iter().map(|phase| phase.cause));
    sentences.join(" ")
}

fn pieces(Copies { bytes, pieces }: Copies) -> String {
    match pieces {
        0 | 1 => format!("one piece of {}", counted(bytes, "byte")),
        _ if bytes.is_multiple_of(pieces) => {
            format!("{} pieces of {}", count(pieces), counted(bytes / pieces, "byte"))
        }
        _ => format!("{} pieces of about {:.1} bytes", count(pieces), bytes as f64 / pieces as f64),
    }
}

fn are_under(copies: Copies, bytes: u64) -> bool {
    copies.bytes < copies.pieces * bytes
}

fn are_scattered(copies: Copies, target: &Target) -> bool {
    copies.pieces > 1 && are_under(copies, target.fragment_bytes)
}

fn cause_of_packing(pack: Copies, target: &Target) -> String {
    let word = Copies::WORD_BYTES;
    if are_under(pack, word) {
        format!(
            "The exchange moves only whole {word}-byte words, so shorter pieces must be packed \
             into words one by one, and unpacked where they arrive."
        )
    } else if are_scattered(pack, target) {
        too_short(target)
    } else {
        "A message is packed if it is not whole words, or if its pieces are too short or too many \
         to send one by one."
            .to_owned()
    }
}

fn cause_of_placing([pack, place]: [Copies; 2], is_local: bool, target: &Target) -> String {
    // Words are not to blame for short pieces that travelled in long ones, or not at all.
    if [pack, place].into_iter().all(|copies| are_under(copies, Copies::WORD_BYTES)) {
        return cause_of_packing(pack, target);
    }
    match (are_scattered(place, target), is_local) {
        (true, false) => too_short(target),
        (true, true) => format!("Nothing leaves its tile. {}", too_short(target)),
        (false, true) => {
            "Nothing leaves its tile, but the elements must move within the tile's memory.".into()
        }
        (false, false) => "A tile must copy an element into place if it holds it already, needs it more than once, or receives it in less than a whole word."
            .into(),
    }
}

fn too_short(target: &Target) -> String {
    format!(
        "Pieces under {} bytes (`fragment_bytes`) are too short to send or read one by one, so they are copied into one contiguous block.",
        target.fragment_bytes
    )
}
