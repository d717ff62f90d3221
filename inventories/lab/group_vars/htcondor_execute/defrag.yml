---
defrag_state: present
