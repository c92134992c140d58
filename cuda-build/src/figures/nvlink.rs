pub(crate) fn linked_kernels() {}
