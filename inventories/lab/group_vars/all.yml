---
# Lab hosts have the same accounts, so jobs can run as their owners.
htcondor_uid_domain: lab
