#pragma once

// How many steps of the Collatz sequence lead from `n` to 1.
__device__ unsigned collatz_steps(unsigned long long n);
