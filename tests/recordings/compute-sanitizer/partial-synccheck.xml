<?xml version="1.0" encoding="utf-8"?>
<ComputeSanitizerOutput>
  <record>
    <kind>Sanitizer</kind>
    <level>Warning</level>
    <what>
      <text>Warning: CUDA Dynamic Parallelism is not supported by the selected tool</text>
      <error>CUDA Dynamic Parallelism is not supported by the selected tool</error>
    </what>
  </record>
</ComputeSanitizerOutput>
