a: "x\0y"
