UNIT1A: {name: First unit, type: quel3}
UNIT2A: {name: Second unit, type: quel3}
