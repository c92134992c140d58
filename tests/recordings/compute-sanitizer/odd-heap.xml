<?xml version="1.0" encoding="utf-8"?>
<ComputeSanitizerOutput>
  <record>
    <kind>Leak</kind>
    <what>
      <text>Leaked 16 bytes</text>
      <address>0x205dff920</address>
      <size>16</size>
      <type>deviceheap</type>
    </what>
  </record>
</ComputeSanitizerOutput>
