m_key: 1
previous_m_keys: [2]
port_m_keys: {0x5: 3}
