---
# Turns defrag on, at the pace of the lab.
defrag_state: present
defrag_interval: 3s
