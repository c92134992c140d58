//! The compute capability of a GPU, by the name that it is sold under.

use crate::glob::glob_matches;

/// Words that tell nothing of the architecture.
const OTHER_WORDS: &str = "nvidia geforce tesla quadro jetson agx nx nano ti super d laptop gpu generation edition \
                           server workstation pcie nvl nvl? sxm sxm? hbm? hbm?e ?gb ??gb ???gb";

/// In lower case, without spaces.
const NAMES: [(u32, &str); 15] = [
    (52, "m40 m60 gtx9?0"),
    (60, "p100"),
    (61, "p4 p40 gtx10?0"),
    (70, "v100 v100s titanv"),
    (72, "xavier"),
    (75, "t4 t4g gtx16?0 rtx2060 rtx2070 rtx2080 titanrtx"),
    (80, "a30 a100 a800"),
    (86, "a2 a10 a10g a16 a40 rtx2050 rtx3050 rtx3060 rtx3070 rtx3080 rtx3090 3090 rtxa??00 a??00"),
    (87, "orin"),
    (89, "l4 l20 l40 l40s rtx4050 rtx4060 rtx4070 rtx4080 rtx4090 4090 rtx???0ada"),
    (90, "h20 h100 h200 h800 gh200"),
    (100, "b100 b200 gb200"),
    (103, "b300 gb300"),
    (120, "rtx5050 rtx5060 rtx5070 rtx5080 rtx5090 5090 rtxpro??00 rtxpro??00blackwell"),
    (121, "gb10 dgxspark"),
];

/// `name` is in lower case, as `h100` or `nvidia geforce rtx 4090`.
pub(crate) fn number(name: &str) -> Option<u32> {
    let is_in = |list: &str, word: &str| list.split_whitespace().any(|glob| glob_matches(glob, word));
    let model: String = name.split([' ', '-', '_']).filter(|word| !is_in(OTHER_WORDS, word)).collect();
    let model = model.trim_end_matches("super").trim_end_matches("ti");
    NAMES.iter().find(|(_, names)| is_in(names, model)).map(|(number, _)| *number)
}
