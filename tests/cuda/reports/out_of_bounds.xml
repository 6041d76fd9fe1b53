<?xml version="1.0" encoding="utf-8"?>
<ComputeSanitizerOutput>
  <record>
    <kind>Precise</kind>
    <level>Error</level>
    <who>
      <threadIdx>
        <x>232</x>
        <y>0</y>
        <z>0</z>
      </threadIdx>
      <blockIdx>
        <x>3</x>
        <y>0</y>
        <z>0</z>
      </blockIdx>
    </who>
    <what>
      <text>Invalid __global__ read of size 4 bytes is out of bounds</text>
      <space>__global__</space>
      <size>4</size>
      <direction>read</direction>
      <error>out of bounds</error>
      <address>0x7f66c8800fa0</address>
    </what>
    <where>
      <func>oob</func>
      <path>/src/faults.cu</path>
      <line>5</line>
      <pc>0x90</pc>
    </where>
  </record>
</ComputeSanitizerOutput>
