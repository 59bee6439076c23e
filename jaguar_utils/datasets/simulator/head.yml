# The head from the front and in profile, in texels from its centre, with x forward and y down.
# `outline` and `ears` give its silhouette. `marks` are ellipses, polygons and lines, from the lowest to the top one.
# The colours `fur`, `black` and `cream` are the coat's.

colours:
  ear: [70, 48, 28]
  ear hole: [105, 75, 55]
  inner ear: [200, 172, 135]
  iris: [205, 180, 80]
  nose: [150, 92, 80]
  tear: [95, 62, 32]

front:
  outline: [[0, -35], [17, -33], [31, -22], [38, -3], [36, 15], [25, 30], [13, 41],
    [0, 44], [-13, 41], [-25, 30], [-36, 15], [-38, -3], [-31, -22], [-17, -33]]
  ears:
    - {centre: [29, -32], radii: [10.5, 13], degrees: 28}
    - {centre: [-29, -32], radii: [10.5, 13], degrees: -28}
  marks:
    - {part: chin, centre: [0, 35], radii: [13, 9], degrees: 0, colour: cream}
    - {part: bridge, centre: [0, 3], radii: [8.5, 17], degrees: 0, colour: fur}
    - {part: ear, centre: [29, -32], radii: [12, 14], degrees: 28, colour: ear}
    - {part: inner ear, centre: [29, -30], radii: [7.5, 10], degrees: 28, colour: inner ear}
    - {part: ear hole, centre: [29, -28], radii: [3.5, 6], degrees: 28, colour: ear hole}
    - {part: eye patch, centre: [16, -6], radii: [9.5, 7], degrees: -16, colour: cream}
    - {part: eyelids, centre: [16, -7], radii: [8, 4.6], degrees: -16, colour: black}
    - {part: iris, centre: [16, -7], radii: [4.2, 3], degrees: -16, colour: iris}
    - {part: pupil, centre: [16, -7], radii: [1.7, 2], degrees: 0, colour: black}
    - {part: muzzle, centre: [9.5, 23], radii: [11.5, 9], degrees: 0, colour: cream}
    - {part: tear, line: [[10, -4], [8.5, 2], [9, 9]], width: 1, colour: tear}
    - {part: mouth, line: [[0, 19], [1, 27], [9, 31], [19, 28]], width: 2, smooth: true, colour: black}
    - {part: whisker, centre: [9, 22], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [13, 21], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [17, 20], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [11, 26], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [15, 25], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: ear, centre: [-29, -32], radii: [12, 14], degrees: -28, colour: ear}
    - {part: inner ear, centre: [-29, -30], radii: [7.5, 10], degrees: -28, colour: inner ear}
    - {part: ear hole, centre: [-29, -28], radii: [3.5, 6], degrees: -28, colour: ear hole}
    - {part: eye patch, centre: [-16, -6], radii: [9.5, 7], degrees: 16, colour: cream}
    - {part: eyelids, centre: [-16, -7], radii: [8, 4.6], degrees: 16, colour: black}
    - {part: iris, centre: [-16, -7], radii: [4.2, 3], degrees: 16, colour: iris}
    - {part: pupil, centre: [-16, -7], radii: [1.7, 2], degrees: 0, colour: black}
    - {part: muzzle, centre: [-9.5, 23], radii: [11.5, 9], degrees: 0, colour: cream}
    - {part: tear, line: [[-10, -4], [-8.5, 2], [-9, 9]], width: 1, colour: tear}
    - {part: mouth, line: [[0, 19], [-1, 27], [-9, 31], [-19, 28]], width: 2, smooth: true, colour: black}
    - {part: whisker, centre: [-9, 22], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [-13, 21], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [-17, 20], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [-11, 26], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [-15, 25], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: nose, polygon: [[-8, 12], [8, 12], [6, 17], [0, 21], [-6, 17]], colour: nose}
    - {part: nostrils, line: [[8, 12], [6, 17], [0, 21], [-6, 17], [-8, 12]], width: 2, colour: black}

profile:
  outline: [[-34, -20], [-14, -33], [8, -32], [25, -22], [38, -11], [50, -2], [51, 9],
    [46, 18], [42, 28], [26, 31], [2, 35], [-24, 30], [-39, 8]]
  ears:
    - {centre: [-16, -33], radii: [10.5, 13], degrees: -14}
  marks:
    - {part: chin, centre: [22, 29], radii: [26, 8], degrees: -4, colour: cream}
    - {part: bridge, centre: [38, -5], radii: [16, 7], degrees: 36, colour: fur}
    - {part: muzzle, centre: [38, 12], radii: [15, 9], degrees: -10, colour: cream}
    - {part: ear, centre: [-16, -33], radii: [12, 14], degrees: -14, colour: ear}
    - {part: inner ear, centre: [-16, -31], radii: [7.5, 10], degrees: -14, colour: inner ear}
    - {part: ear hole, centre: [-16, -29], radii: [3.5, 6], degrees: -14, colour: ear hole}
    - {part: eye patch, centre: [21, -10], radii: [8.5, 7], degrees: 18, colour: cream}
    - {part: eyelids, centre: [21, -11], radii: [7, 4.6], degrees: 18, colour: black}
    - {part: iris, centre: [21, -11], radii: [3.2, 3], degrees: 18, colour: iris}
    - {part: pupil, centre: [21, -11], radii: [1.7, 2], degrees: 0, colour: black}
    - {part: nose, polygon: [[44, -4], [54, -3], [53, 7], [48, 5]], colour: nose}
    - {part: nostrils, line: [[44, 0], [48, 5], [52, 7]], width: 2, colour: black}
    - {part: mouth, line: [[49, 16], [39, 21], [27, 21], [17, 23]], width: 2, smooth: true, colour: black}
    - {part: whisker, centre: [33, 11], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [37, 10], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [41, 9], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [34, 15], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [38, 14], radii: [0.7, 0.6], degrees: 0, colour: black}
    - {part: whisker, centre: [42, 13], radii: [0.7, 0.6], degrees: 0, colour: black}
