//! The counters that the verdicts need, and no others: each further pass replays the kernel.

/// Declares the metrics. Of each one's names, the first that ncu has is collected, and the first that a report has
/// is read.
macro_rules! metrics {
    ($($(#[$doc:meta])* $variant:ident = $($name:literal)|+,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Metric { $($(#[$doc])* $variant,)* }

        impl Metric {
            pub const ALL: &[Metric] = &[$(Self::$variant,)*];

            pub fn names(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &[$($name),+],)* }
            }
        }
    };
}

metrics! {
    /// The kernel's own time on the GPU in nanoseconds, whatever the replays took.
    Duration = "gpu__time_duration.sum",
    SmPercent = "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    /// The busiest of L1, L2 and DRAM.
    MemoryPercent = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    DramPercent = "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"
        | "dram__throughput.avg.pct_of_peak_sustained_elapsed",
    L1Percent = "l1tex__throughput.avg.pct_of_peak_sustained_elapsed"
        | "l1tex__throughput.avg.pct_of_peak_sustained_active",
    L2HitPercent = "lts__t_sector_hit_rate.pct",
    /// The pipe that issues loads and stores. It counts towards `SmPercent`.
    LoadStorePercent = "sm__inst_executed_pipe_lsu.avg.pct_of_peak_sustained_elapsed",
    FmaPercent = "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_active",
    Fp64Percent = "sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_active",
    /// Ada's counter without `_v2` is deprecated.
    TensorPercent = "sm__pipe_tensor_cycles_active_v2.avg.pct_of_peak_sustained_active"
        | "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active",

    AchievedOccupancy = "sm__warps_active.avg.pct_of_peak_sustained_active",
    TheoreticalOccupancy = "sm__maximum_warps_per_active_cycle_pct",
    BlocksByWarps = "launch__occupancy_limit_warps",
    BlocksByRegisters = "launch__occupancy_limit_registers",
    BlocksByShared = "launch__occupancy_limit_shared_mem",
    BlocksByCount = "launch__occupancy_limit_blocks",
    BlocksByBarriers = "launch__occupancy_limit_barriers",
    Waves = "launch__waves_per_multiprocessor",
    Registers = "launch__registers_per_thread",
    StaticShared = "launch__shared_mem_per_block_static",
    DynamicShared = "launch__shared_mem_per_block_dynamic",
    SmCount = "launch__sm_count" | "device__attribute_multiprocessor_count",

    SmHertz = "sm__cycles_elapsed.avg.per_second" | "gpc__cycles_elapsed.avg.per_second",
    DramHertz = "dram__cycles_elapsed.avg.per_second",
    DramBytesPerSecond = "dram__bytes.sum.per_second",
    DramPeakPerCycle = "dram__bytes.sum.peak_sustained",
    L2Hertz = "lts__cycles_elapsed.avg.per_second",
    L2BytesPerSecond = "lts__t_bytes.sum.per_second",
    L2PeakPerCycle = "lts__t_bytes.sum.peak_sustained",
    Fp32PeakFmas = "sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained",
    Fp32Adds = "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum.per_cycle_elapsed",
    Fp32Muls = "smsp__sass_thread_inst_executed_op_fmul_pred_on.sum.per_cycle_elapsed",
    Fp32Fmas = "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum.per_cycle_elapsed",
    Fp64PeakFmas = "sm__sass_thread_inst_executed_op_dfma_pred_on.sum.peak_sustained",
    Fp64Adds = "smsp__sass_thread_inst_executed_op_dadd_pred_on.sum.per_cycle_elapsed",
    Fp64Muls = "smsp__sass_thread_inst_executed_op_dmul_pred_on.sum.per_cycle_elapsed",
    Fp64Fmas = "smsp__sass_thread_inst_executed_op_dfma_pred_on.sum.per_cycle_elapsed",
    /// These count FP16 and BF16 alike. Each instruction works on a pair.
    HalfPeakFmas = "sm__sass_thread_inst_executed_op_hfma_pred_on.sum.peak_sustained",
    HalfAdds = "smsp__sass_thread_inst_executed_op_hadd_pred_on.sum.per_cycle_elapsed",
    HalfMuls = "smsp__sass_thread_inst_executed_op_hmul_pred_on.sum.per_cycle_elapsed",
    HalfFmas = "smsp__sass_thread_inst_executed_op_hfma_pred_on.sum.per_cycle_elapsed",
    PeakIntegers = "sm__sass_thread_inst_executed_op_integer_pred_on.sum.peak_sustained",
    Integers = "smsp__sass_thread_inst_executed_op_integer_pred_on.sum.per_cycle_elapsed",

    /// The report also holds its part for each opcode.
    Opcodes = "sass__inst_executed_per_opcode_with_modifier_all",
    Instructions = "inst_executed" | "smsp__inst_executed.sum",
    SpillInstructions = "sass__inst_executed_register_spilling",
    GlobalSectors = "memory_l2_theoretical_sectors_global",
    IdealGlobalSectors = "memory_l2_theoretical_sectors_global_ideal",
    SharedWavefronts = "memory_l1_wavefronts_shared",
    IdealSharedWavefronts = "memory_l1_wavefronts_shared_ideal",
    LocalSectors = "memory_l2_theoretical_sectors_local",
    Samples = "smsp__pcsamp_sample_count",
}

impl Metric {
    /// Whether ncu records it unasked, where the GPU has it. Asking for one that it lacks would fail.
    pub fn is_in_every_report(self) -> bool {
        self == Self::TheoreticalOccupancy || self.names()[0].starts_with("launch__")
    }
}

/// The metrics that ncu also gives for each instruction, with the heading that its sections give
/// their columns. Where no section collected one, the heading is the metric's name.
pub const PER_LINE: [(Metric, &str); 7] = [
    (Metric::Instructions, "Instructions Executed"),
    (Metric::Samples, "# Samples"),
    (Metric::GlobalSectors, "L2 Theoretical Sectors Global"),
    (Metric::IdealGlobalSectors, "L2 Theoretical Sectors Global Ideal"),
    (Metric::SharedWavefronts, "L1 Wavefronts Shared"),
    (Metric::IdealSharedWavefronts, "L1 Wavefronts Shared Ideal"),
    (Metric::LocalSectors, "L2 Theoretical Sectors Local"),
];

/// Sampled warp states are this, followed by the reason.
pub const STALL_PREFIX: &str = "smsp__pcsamp_warps_issue_stalled_";
