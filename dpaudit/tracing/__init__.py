"""Reads the privacy that a run spends from its noise. Nothing here can accuse a subject.

The entry:  `entry`, which fills a `ledger` through `entries`, `explaining` and `blame`.
The search: `proving` tries `couplings`; `search` chooses `pairs`; `trials` chooses paths, by
            `plans`, `steering` and `edges`.
One path:   `paths` `calls` the subject twice, `leading` and `following`, each a `recording` of
            `runs`. `costs` and `programs` find the cheapest shift, and `checking` tests it.
The noise:  `generators`, `samplers` and `laws` draw symbols, which `forms`, `arrays`, `ufuncs`,
            `functions`, `linear_maps` and `ordering` carry through the subject to its `releases`.
Getting in: `patches`, `reach`, `shadows` and `standins`.
"""
