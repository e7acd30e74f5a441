# A master and a standby that nobody else can replace, on a fabric that only they can change.
# Both use this file; start the master with a higher --priority, or change it in its copy.
version: 1

manager:
  priority: 10
  allowed: [0x0002c90300000071, 0x0002c903000000e1]

keys:
  file: keys.yaml # see keys.yaml.example
  m_key_level: 1 # ibnetdiscover and its kin still work without the key
  m_key_lease: 2m

subnet:
  pinned_lids:
    0x0002c90300000071: 1
    0x0002c903000000e1: 2

metrics:
  listen: 127.0.0.1:9315
