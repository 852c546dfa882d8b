plain: [yes, ~, 0x1F, 0o17, 017, 1_000, -1.5e3, 2026-01-31, text]
tagged: [!!str 1, !!int "2", !!binary aGk=, !!null ""]
1: "quoted \e\t\u2028"
literal: |
  one
   two
folded: >-
  three
---
base: &a {x: 1, list: &b [1, 2]}
merged: {<<: [*a, {y: 2}], z: *b}
