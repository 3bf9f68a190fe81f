"""HICO-DET's classes and published splits, known without any dataset on disk.

Objects stand in COCO's order with COCO's ids, and verbs in alphabetical order with ids from 1,
as in QPIC. The classes are from Chao et al. (2018); the unseen sets are from Hou et al. (VCL, FCL)
and Liao et al. (GEN-VLKT).
"""

import re

from relation_det.data.dataset import TripletClass

# The 600 classes in their official order, as "COCO id, object: verbs". "-" is no_interaction, and
# "*" marks a rare class, one with under 10 training instances.
_TABLE = """
5 airplane: board direct exit fly inspect load ride sit_on wash* -
2 bicycle: carry hold inspect jump hop_on park push repair ride sit_on straddle walk wash* -
16 bird: chase feed hold pet* release watch -
9 boat: board drive exit inspect jump launch repair ride row sail sit_on stand_on tie wash* -
44 bottle: carry drink_with hold inspect lick* open pour -
6 bus: board direct* drive exit inspect load ride sit_on wash* wave* -
3 car: board direct* drive hose inspect jump* load park ride wash -
17 cat: dry* feed* hold hug kiss* pet scratch wash* chase* -
62 chair: carry hold lie_on sit_on stand_on* -
63 couch: carry lie_on sit_on -
21 cow: feed herd hold hug* kiss* lasso milk pet ride* walk -
67 dining_table: clean* eat_at sit_at -
18 dog: carry dry* feed groom hold hose hug inspect kiss pet run scratch straddle train walk wash
    chase* -
19 horse: feed groom hold hug jump kiss load* hop_on* pet race ride run straddle train walk wash -
4 motorcycle: hold inspect jump hop_on* park push race ride sit_on straddle turn walk wash* -
1 person: carry greet hold hug kiss stab* tag* teach lick* -
64 potted_plant: carry hold hose* -
20 sheep: carry feed herd hold hug kiss* pet ride* shear walk wash* -
7 train: board drive exit* load* ride sit_on wash* -
72 tv: control repair* watch -
53 apple: buy* cut eat hold inspect peel pick smell* wash* -
27 backpack: carry hold inspect open wear -
52 banana: buy* carry cut* eat hold inspect peel pick smell* -
39 baseball_bat: break carry hold sign* swing throw* wield -
40 baseball_glove: hold wear -
23 bear: feed hunt watch -*
65 bed: clean* lie_on sit_on -
15 bench: inspect lie_on sit_on -
84 book: carry hold open read -
51 bowl: hold stir wash* lick* -
56 broccoli: cut* eat hold smell* stir* wash* -
61 cake: blow carry cut eat hold light make pick_up -
57 carrot: carry cook* cut eat hold peel smell* stir* wash* -
77 cell_phone: carry hold read repair* talk_on text_on -*
85 clock: check hold repair* set -
47 cup: carry drink_with hold inspect pour sip smell fill wash* -
60 donut: buy carry eat hold make pick_up smell* -
22 elephant: feed hold hose* hug kiss* hop_on pet ride walk wash watch -
11 fire_hydrant: hug* inspect open paint* -
48 fork: hold lift stick lick* wash* -
34 frisbee: block catch hold spin throw -
25 giraffe: feed kiss pet ride* watch -
89 hair_drier: hold operate repair* -*
31 handbag: carry hold inspect* -
58 hot_dog: carry cook cut* eat hold make -
76 keyboard: carry clean* hold type_on -
38 kite: assemble carry fly hold inspect launch pull -
49 knife: cut_with hold stick wash* wield lick* -
73 laptop: hold open read repair type_on -
78 microwave: clean* open* operate* -
74 mouse: control hold repair* -
55 orange: buy* cut* eat* hold inspect* peel* pick* squeeze* wash* -
79 oven: clean* hold inspect open* repair operate -
14 parking_meter: check pay repair* -
59 pizza: buy* carry cook cut eat hold make pick_up slide* smell* -
82 refrigerator: clean* hold move* open -
75 remote: hold point swing* -
54 sandwich: carry cook* cut* eat hold make -
87 scissors: cut_with hold open -
81 sink: clean* repair wash* -
41 skateboard: carry flip grind hold jump pick_up ride sit_on stand_on -
35 skis: adjust* carry hold inspect jump pick_up repair* ride stand_on wear -
36 snowboard: adjust* carry grind hold jump ride stand_on wear -*
50 spoon: hold lick wash* sip -
37 sports_ball: block carry catch dribble hit hold inspect kick pick_up serve sign* spin* throw -
13 stop_sign: hold stand_under stop_at* -
33 suitcase: carry drag hold hug* load open pack pick_up zip* -
42 surfboard: carry drag* hold inspect jump* lie_on load* ride stand_on sit_on wash* -
88 teddy_bear: carry hold hug kiss* -
43 tennis_racket: carry hold inspect* swing -
32 tie: adjust cut* hold inspect pull tie wear -
80 toaster: hold* operate* repair* -*
70 toilet: clean* flush* open* repair sit_on stand_on* wash* -
90 toothbrush: brush_with hold wash* -
10 traffic_light: install repair stand_under stop_at -
8 truck: direct drive inspect load repair ride sit_on wash -
28 umbrella: carry hold lose* open repair* set* stand_under -
86 vase: hold make paint* -
46 wine_glass: fill hold sip toast lick* wash* -
24 zebra: feed* hold* pet* watch -*
"""
# The rare-first split holds out the rare classes but for these. Classes are numbered from 1.
_RARE_BUT_SEEN = """
    64 113 166 167 173 215 228 329 405 427 432 452 515 550 551 552 579 581
"""
_NON_RARE_FIRST = """
    7 8 10 12 19 20 21 24 26 30 39 42 43 46 49 54 55 57 61 62 65 68 74 76 90 92 94 95 107 111
    116 132 140 141 142 147 153 154 155 156 160 163 164 170 174 177 186 191 192 194 198 209 213
    216 219 224 227 229 231 241 246 247 249 250 251 267 285 295 298 305 309 313 321 324 330 338
    339 341 347 371 372 375 378 384 386 388 418 447 456 457 458 460 462 471 472 473 479 480 481
    482 484 494 507 509 516 517 519 530 535 545 560 567 573 576 577 578 583 584 590 595
"""
_UNSEEN_OBJECTS = """
    baseball_bat clock dog elephant frisbee pizza refrigerator skateboard skis tennis_racket
    toothbrush zebra
"""
_UNSEEN_VERBS = """
    block dribble feed herd hose inspect install move park ride sail scratch sign squeeze stab
    stop_at swing tag toast wear
"""

_ROWS = re.findall(r"(\d+) (\w+):(\D+)", _TABLE.replace("-", "no_interaction"))
_OBJECTS_BY_ID = sorted((int(coco_id), name) for coco_id, name, _ in _ROWS)

THING_IDS = [coco_id for coco_id, _ in _OBJECTS_BY_ID]
THING_CLASSES = [name for _, name in _OBJECTS_BY_ID]
PREDICATE_CLASSES = sorted({verb.rstrip("*") for *_, verbs in _ROWS for verb in verbs.split()})
PREDICATE_IDS = list(range(1, len(PREDICATE_CLASSES) + 1))
PERSON = THING_CLASSES.index("person")

TRIPLET_CLASSES = [
    TripletClass(
        PERSON,
        PREDICATE_CLASSES.index(verb.rstrip("*")),
        THING_CLASSES.index(name),
        rare=verb.endswith("*"),
    )
    for _, name, verbs in _ROWS
    for verb in verbs.split()
]
"""The official class with id `n` is at position `n - 1`."""

_NUMBERED = {str(number): triplet for number, triplet in enumerate(TRIPLET_CLASSES, 1)}
_RARE = {triplet for triplet in TRIPLET_CLASSES if triplet.rare}
UNSEEN_CLASSES = {
    "rf_uc": _RARE - {_NUMBERED[number] for number in _RARE_BUT_SEEN.split()},
    "nf_uc": {_NUMBERED[number] for number in _NON_RARE_FIRST.split()},
    "uo": {t for t in TRIPLET_CLASSES if THING_CLASSES[t.object] in _UNSEEN_OBJECTS.split()},
    "uv": {t for t in TRIPLET_CLASSES if PREDICATE_CLASSES[t.predicate] in _UNSEEN_VERBS.split()},
}
