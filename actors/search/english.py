"""What a stemmer does not know of English."""

# They say that a query is a sentence, and little of what it is about.
_FUNCTION_WORDS = """
    a about after again all also am an and any are as at be because been before being both but by
    can could d did do does doing done during each for from had has have having he her hers herself
    him himself his how i if in into is it its itself just ll m me might most much many must my
    myself no nor not of on or other our ours re s shall she should so some such t than that the
    their theirs them themselves then there these they this those to too us ve very was we were
    what when where whether which while who whom whose why will with would you your yours
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())

# A question has "did you buy" where its answer has "I bought".
_IRREGULAR = """
    become/became begin/began/begun bite/bitten blow/blew/blown break/broke/broken bring/brought
    build/built buy/bought catch/caught choose/chose/chosen come/came deal/dealt dig/dug
    draw/drew/drawn dream/dreamt drink/drank/drunk drive/drove/driven eat/ate/eaten
    fall/fell/fallen feed/fed feel/felt fight/fought find/found fly/flew/flown
    forget/forgot/forgotten freeze/froze/frozen get/got/gotten give/gave/given go/goes/went/gone
    grow/grew/grown hang/hung hear/heard hide/hid/hidden hold/held keep/kept know/knew/known
    lead/led learn/learnt leave/left lend/lent lose/lost make/made mean/meant meet/met pay/paid
    ride/rode/ridden ring/rang/rung run/ran say/said see/saw/seen seek/sought sell/sold send/sent
    shake/shook/shaken shoot/shot show/shown sing/sang/sung sink/sank/sunk sit/sat sleep/slept
    speak/spoke/spoken spend/spent stand/stood steal/stole/stolen stick/stuck swim/swam/swum
    take/took/taken teach/taught tear/tore/torn tell/told think/thought throw/threw/thrown
    understand/understood wake/woke/woken wear/wore/worn win/won write/wrote/written
    child/children foot/feet knife/knives man/men mouse/mice person/people shelf/shelves
    tooth/teeth wife/wives woman/women
"""
FORMS = {
    word: forms for group in _IRREGULAR.split() for forms in [group.split("/")] for word in forms
}
