---
# The pool's secret, htcondor_secret, goes into a vaulted file beside this one: see the README.

# Hosts share their accounts, so jobs run as their owners. Without this they run as nobody.
# Set it before the first job: the queue knows each job's owner by this name.
htcondor_uid_domain: example.org

# Drain nodes for waiting multicore jobs.
defrag_state: present
