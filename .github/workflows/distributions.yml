---
name: Distributions
"on": [push, pull_request]
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: make check sanity

  demo:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: make demo

  pool:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        include:
          - {image: "almalinux:9", install: dnf install -y}
          - {image: "almalinux:10", install: dnf install -y}
          - {image: "ubuntu:22.04", install: apt-get update && apt-get install -y}
          - {image: "ubuntu:24.04", install: apt-get update && apt-get install -y}
    steps:
      - uses: actions/checkout@v4
      - name: Start a host
        run: |
          ssh-keygen -q -t ed25519 -N "" -f "$RUNNER_TEMP/key"
          docker build --tag host - <<'END'
          FROM ${{ matrix.image }}
          ENV DEBIAN_FRONTEND=noninteractive container=docker
          RUN ${{ matrix.install }} systemd dbus openssh-server python3 sudo util-linux && useradd -m alice
          END
          docker run --detach --hostname solo --publish 127.0.0.1:2222:22 --cgroupns private --cap-add SYS_ADMIN \
            --security-opt apparmor=unconfined --tmpfs /run --tmpfs /run/lock \
            --volume "$RUNNER_TEMP/key.pub:/etc/ssh/lab_key.pub:ro" \
            --volume "$PWD/tests/lab/rootfs/etc/ssh/sshd_config.d/lab.conf:/etc/ssh/sshd_config.d/01-lab.conf:ro" \
            --volume "$PWD/tests/lab/rootfs/usr/local/sbin/lab-init:/lab-init:ro" host /lab-init /lib/systemd/systemd
      - name: Build a pool on it, and run a job
        run: |
          make .venv/ready
          .venv/bin/ansible-playbook -i tests/distributions/hosts.yml --private-key "$RUNNER_TEMP/key" \
            -e "htcondor_secret=$(openssl rand -hex 32)" tests/distributions/pool.yml
