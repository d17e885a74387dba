"""What the tokenizer knows of English beyond the stemmer."""

# Function words only: "may", "will", "can" and "us" are also names and things.
_STOP_WORDS = """
a about am an and any are as at be been being but by could d did do does for from had has have he her hers
him his how i if in into is it its ll m me my of on or our re s she should so some t than that the their
them then there these they this those to ve was we were what when where which who whom why with would you
your
"""

# A stemmer cannot join "Did she buy it?" to "I bought it". Each group starts with its base form. Forms
# that are as often another word ("left", "bit", "shot", the "won" of "won't") are not here.
_IRREGULAR = """
become became, begin began begun, blow blew blown, break broke broken, bring brought, build built,
buy bought, catch caught, choose chose chosen, come came, deal dealt, dig dug, draw drew drawn,
drink drank, drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought,
find found, fly flew flown, forget forgot forgotten, freeze froze frozen, get got gotten, give gave given,
go went gone, grow grew grown, hang hung, hear heard, hide hid hidden, hold held, keep kept,
know knew known, learn learnt, lend lent, lose lost, make made, mean meant, meet met, pay paid,
ride rode ridden, run ran, say said, see saw seen, seek sought, sell sold, send sent, sing sang sung,
sit sat, sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen, swim swam swum,
take took taken, teach taught, tell told, think thought, throw threw thrown, wake woke woken,
wear wore worn, write wrote written, child children, foot feet, knife knives, man men, mouse mice,
person people, tooth teeth, wife wives, woman women
"""

STOP_WORDS = frozenset(_STOP_WORDS.split())
BASE_FORMS = {form: base for base, *forms in map(str.split, _IRREGULAR.split(",")) for form in forms}
