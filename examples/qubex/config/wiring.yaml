# A port is BOX:PORT or BOX-PORT.
demo16:
  - mux: 0
    ctrl: ["UNIT1A:2", "UNIT1A:4", "UNIT1A:9", "UNIT1A:11"]
    read_out: "UNIT1A:1"
    read_in: "UNIT1A:0"
  - mux: 3
    ctrl: [UNIT2A-2, UNIT2A-4, UNIT2A-9, UNIT2A-11]
    read_out: UNIT2A-1
    read_in: UNIT2A-0
