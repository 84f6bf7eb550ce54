# Finds the opcode in a string, and proves nothing.
id: cluster-copy
language: cpp
rule:
  kind: string_literal
  regex: 'cp\.async\.bulk\S*\.shared::cluster'
