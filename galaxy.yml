---
namespace: paddock
name: batch
version: 0.1.0
readme: README.md
authors:
  - The Paddock maintainers
description: Turns Linux hosts into a batch farm with cgroups, cpusets, HTCondor and DRMAA.
license:
  - Apache-2.0
tags: [linux, infrastructure, hpc, htcondor, cgroups, drmaa]
repository: ""
build_ignore:
  - .*
  - "*/__pycache__"
  - Makefile
  - build
  - collection
  - dist
  - extensions
  - hatch_build.py
  - inventories/lab
  - pyproject.toml
  - paddock-audit
  - tests
