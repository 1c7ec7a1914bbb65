//! The machine: every constant of the cost model that is not a kernel's.

use crate::error::{Result, ensure, invalid, within_limit};
use crate::names::{keyword, suggest};
use crate::tensor::DType;

/// The most tiles on one IPU.
const MAX_CHIP_TILES: usize = 1 << 16;
/// The most tiles over all IPUs: 256 whole chips, and some to spare.
const MAX_TILES: usize = 1 << 19;
pub(super) const MAX_IPUS: usize = 256;

/// An IPU-Machine holds four IPUs, which reach the host and other pods through one gateway.
pub(crate) const IPUS_IN_A_MACHINE: usize = 4;
/// IPU-Links join the IPUs of a pod, and only gateways join one pod to another.
pub(crate) const IPUS_IN_A_POD: usize = 64;

/// An IPU-Machine's 256 GB of DDR, for one of its IPUs.
const STREAM_BYTES: u64 = 64_000_000_000;

/// A numeric field of a target, as a file shows it.
pub(super) struct Field {
    pub(super) key: &'static str,
    pub(super) about: &'static str,
    pub(super) range: std::ops::RangeInclusive<f64>,
    pub(super) get: fn(&Target) -> f64,
    pub(super) set: fn(&mut Target, f64),
}

/// Declares each field once: its meaning, type, valid range, and its value on Mk1, Mk2, Bow and the C600.
macro_rules! target {
    ($(#[doc = $about:literal] $key:ident: $type:ty, $range:expr, $values:expr;)+) => {
        /// A machine to simulate: a named chip, or one described in a TOML file.
        ///
        /// ```
        /// let small = ipusim::Target::named("mk2")?.with_tiles(16)?.with_ipus(2)?;
        /// assert_eq!(small.total_tiles(), 32);
        /// # Ok::<(), ipusim::Error>(())
        /// ```
        #[derive(Clone, Debug, PartialEq)]
        pub struct Target {
            pub(crate) name: String,
            /// Whether f16 products accumulate in f16. It is a setting, which no target file holds.
            pub(crate) has_half_partials: bool,
            /// So many of each IPU's last tiles only stream. It is a setting too.
            pub(crate) io_tiles: usize,
            /// Each stage spans so many IPUs, as a setting says.
            pub(crate) stage_ipus: usize,
            $(#[doc = $about] pub(crate) $key: $type,)+
        }

        pub(super) const FIELDS: &[Field] = &[$(Field {
            key: stringify!($key),
            about: $about,
            range: $range,
            get: |target| target.$key as f64,
            set: |target, value| target.$key = value as $type,
        }),+];

        fn built_in(index: usize) -> Target {
            let name = Target::NAMES[index].to_owned();
            Target { name, has_half_partials: false, io_tiles: 0, stage_ipus: 1, $($key: $values[index],)+ }
        }
    };
}

// docs/cost-model.md gives the source of each value.
target! {
    /// Tiles on each IPU
    tiles: usize, 1.0..=MAX_CHIP_TILES as f64, [1216, 1472, 1472, 1472];
    /// IPUs, joined as a ladder of pairs
    ipus: usize, 1.0..=MAX_IPUS as f64, [1; 4];
    /// Memory on a tile, code included
    tile_bytes: u64, 1.0..=1e12, [256 << 10, 624 << 10, 624 << 10, 624 << 10];
    /// Kept on every tile for stacks and the runtime
    reserved_bytes: u64, 0.0..=1e12, [2 << 10; 4];
    /// The share of a tile's memory that a planned op may use for its operands and partials
    memory_share: f64, 0.0..=1.0, [0.6; 4];
    /// Tile clock
    clock_hz: u64, 1e3..=1e11, [1_600_000_000, 1_325_000_000, 1_850_000_000, 1_500_000_000];
    /// Workers on a tile; each issues once in this many cycles
    workers: u64, 1.0..=64.0, [6; 4];
    /// Matrix unit: f16 multiply-adds a cycle, into f32 partials
    amp_f16_macs: u64, 1.0..=4096.0, [32; 4];
    /// Matrix unit: f16 multiply-adds a cycle, into f16 partials
    amp_half_macs: u64, 1.0..=4096.0, [32, 64, 64, 64];
    /// Matrix unit: f32 multiply-adds a cycle
    amp_f32_macs: u64, 1.0..=4096.0, [8, 16, 16, 16];
    /// Matrix unit: bytes of weights loaded a cycle
    amp_load_bytes: u64, 1.0..=4096.0, [8, 16, 16, 16];
    /// The barrier before an exchange within one IPU
    sync_cycles: u64, 0.0..=1e6, [110, 126, 126, 126];
    /// Bytes a cycle through a tile's send port, and through its receive port
    port_bytes: u64, 1.0..=4096.0, [4; 4];
    /// The fewest receivers for which a multicast to paired tiles runs at double width
    double_width_tiles: usize, 2.0..=1e6, [4; 4];
    /// Latency between the nearest tiles
    latency_cycles: u64, 0.0..=1e6, [59; 4];
    /// Rows of tiles in each of the chip's 16 columns, for latency by position
    rows: usize, 1.0..=1024.0, [19, 23, 23, 23];
    /// Data in shorter fragments than this is packed before an exchange, or unpacked after it
    fragment_bytes: u64, 0.0..=1e6, [16; 4];
    /// Exchange code on a tile for each exchange that it takes part in
    exchange_code_bytes: u64, 0.0..=1e6, [8; 4];
    /// Exchange code for each fragment sent
    send_code_bytes: u64, 0.0..=1e3, [8; 4];
    /// Exchange code for each fragment received
    receive_code_bytes: u64, 0.0..=1e3, [8; 4];
    /// Starting an on-tile copy on all workers
    copy_launch_cycles: u64, 0.0..=1e6, [288; 4];
    /// Bytes a cycle in a contiguous on-tile copy
    copy_bytes: u64, 1.0..=4096.0, [8; 4];
    /// Each word of an on-tile copy too small to start the workers for
    copy_word_cycles: u64, 0.0..=1e6, [18; 4];
    /// The barrier before an exchange between IPUs
    ipu_sync_cycles: u64, 0.0..=1e6, [600; 4];
    /// Latency of a hop to the next pair of IPUs
    rail_ns: f64, 0.0..=1e6, [149.0; 4];
    /// Latency of the hop within a pair of IPUs
    rung_ns: f64, 0.0..=1e6, [258.0; 4];
    /// One link, in each direction
    link_gb_per_s: f64, 0.01..=1e6, [27.7; 4];
    /// Links within a pair of IPUs; one joins a pair to the next
    rung_links: u64, 1.0..=64.0, [2; 4];
    /// One tile's rate to or from another IPU
    tile_link_gb_per_s: f64, 0.01..=1e6, [5.1; 4];
    /// The least time that a message holds a link
    link_message_ns: f64, 0.0..=1e6, [1.6; 4];
    /// Latency of a transfer to or from the host
    host_ns: f64, 0.0..=1e9, [8800.0; 4];
    /// One IPU's rate to or from the host
    host_gb_per_s: f64, 0.01..=1e6, [5.9, 8.0, 8.0, 8.0];
    /// The rate of the link to the host that four IPUs share, where it is above one IPU's
    host_link_gb_per_s: f64, 0.01..=1e6, [13.8, 12.5, 12.5, 64.0];
    /// Latency of the hop from one pod of 64 IPUs to the next
    gateway_ns: f64, 0.0..=1e9, [2000.0; 4];
    /// One link between pods, in each direction; four IPUs share two
    gateway_gb_per_s: f64, 0.01..=1e6, [12.5; 4];
    /// Streaming memory for each IPU
    stream_bytes: u64, 0.0..=1e15, [0, STREAM_BYTES, STREAM_BYTES, 0];
    /// Latency of a transfer to or from streaming memory
    stream_ns: f64, 0.0..=1e9, [11_000.0; 4];
    /// One IPU's rate to or from streaming memory
    stream_gb_per_s: f64, 0.01..=1e6, [7.1; 4];
}

impl Target {
    /// The matrix unit's multiply-adds a cycle.
    pub(crate) fn peak_macs(&self, dtype: DType) -> u64 {
        if !dtype.is_half() {
            self.amp_f32_macs
        } else if self.has_half_partials {
            self.amp_half_macs
        } else {
            self.amp_f16_macs
        }
    }

    /// The built-in targets.
    pub(crate) const NAMES: [&str; 4] = ["mk1", "mk2", "bow", "c600"];

    /// `mk1`, `mk2`, `bow` or `c600`.
    pub fn named(name: &str) -> Result<Self> {
        let Some(index) = Self::NAMES.iter().position(|known| *known == keyword(name)) else {
            let suggestion = suggest(name, Self::NAMES);
            return Err(invalid!("unknown target `{name}`; {suggestion} (or load a .toml file)"));
        };
        Ok(built_in(index))
    }

    /// The same machine with this many tiles on each IPU.
    pub fn with_tiles(self, tiles: usize) -> Result<Self> {
        Self { tiles, ..self }.checked()
    }

    /// The same machine with this many IPUs.
    pub fn with_ipus(self, ipus: usize) -> Result<Self> {
        within_limit!(ipus <= MAX_IPUS, "{ipus} ipus is over the limit of {MAX_IPUS}; use fewer");
        Self { ipus, ..self }.checked()
    }

    /// Tiles over all IPUs.
    pub fn total_tiles(&self) -> usize {
        self.tiles * self.ipus
    }

    pub(super) fn checked(self) -> Result<Self> {
        ensure!(self.tiles > 0, "the number of tiles must be at least 1");
        ensure!(self.ipus > 0, "the number of ipus must be at least 1");
        within_limit!(
            self.tiles <= MAX_CHIP_TILES,
            "{} tiles on an IPU is over the limit of {MAX_CHIP_TILES}; use fewer",
            self.tiles
        );
        let total = self.tiles.saturating_mul(self.ipus);
        within_limit!(
            total <= MAX_TILES,
            "{total} tiles is over the limit of {MAX_TILES}; use fewer tiles or IPUs"
        );
        Ok(self)
    }

    /// Every numeric field by its key.
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'static str, f64)> + '_ {
        FIELDS.iter().map(|field| (field.key, (field.get)(self)))
    }

    pub(crate) fn cycles_in(&self, nanoseconds: f64) -> f64 {
        nanoseconds * self.clock_hz as f64 / 1e9
    }

    /// The busiest worker's share of `items`.
    pub(crate) fn per_worker(&self, items: usize) -> usize {
        items.div_ceil(self.workers as usize)
    }
}

impl Default for Target {
    /// `mk2`.
    fn default() -> Self {
        built_in(1)
    }
}
