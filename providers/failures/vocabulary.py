"""The words that errors are made of. One of these in an error's text says nothing of the prompt that also has it."""

_GRAMMAR = """
a about above after again against all already also an and another any are as at be because been before being below
between both but by can cannot could did do does during each either else few fewer first for from further got had has
have here however if in instead into is it its just last later least less many may more most much must neither never
next no none nor not now of off on once one only or other our out over per please same should since so some something
such than that the their then there these this those to too two under until up us very via was we were what when which
while will with within without would yet you your s t n don doesn isn couldn wasn re ve
"""
_TROUBLE = """
abort aborted accept accepted access allocate allocation allow allowed attempt attempted available bad banned blocked
break breaks broke broken busy call called cancelled canceled capacity check closed contact contain contains crash
crashed current currently deactivated decode decommissioned demand denied depleted deprecated disabled down drop
dropped empty enabled encountered ended error errors exceed exceeded exceeds exception exhausted exist exists expected
experiencing expired extra fail failed failure fault flagged follow followed forbidden found generate generated handle
high incorrect insufficient internal interrupted invalid large larger length limit limited limits load loaded loading
long longer low maintenance malformed match max maximum min minimum mismatch missing occurred overloaded parse parsing
permission permitted problem process processed processing provide provided reach reached read received reduce refused
rejected remaining requested require required requires reset retry returned sent set short shorter side slow small
sorry specified stopped support supported suspended temporarily terminated timed timeout try unable unauthorized
unavailable unexpected unexpectedly unhealthy unknown unrecognized unsupported use used valid validated validation
violation wait went wrong redacted answered core corrupt dead died disconnect disconnected exit exited headers healthy
issue killed lost oom panic ready restarting shutting signal socket starting tls unreachable
"""
_SUBJECTS = """
account ai api argument arguments array assistant audio authentication backend balance base64 billing block blocks body
boolean budget bytes cache calls chat choice client code completion completions config connect connection content
contents context control conversation credential credentials credit credits cuda data day deployment details developer
device document effort embeddings endpoint endpoints engine event field fields file filter finish format function
gateway generation gpu grammar header host hour hours http https id image images index inference input inputs integer
item items jinja json k key keys list media memory message messages method minute minutes mode model models ms name
null number object organization output p page parameter parameters part parts path payload plan policy pos project
prompt properties property provider proxy quota rate reason reasoning region reply request requests resource response
responses result role roles rpm runner safety schema second seconds server servers service signature size slot status
stop stream streaming string system template text thinking time token tokens tool tools top tpm type upstream url usage
user value values version web window worker level levels medium minimal option options search xhigh
"""
# What the names of request fields are made of, beyond the words above.
_FIELD_WORDS = """
action adaptive addition additional advisor affective annotations answers apply approval args armor async attachments
auto automatic background base bash behavior betas bias binding blank breakpoint browser cached caller callers calling
candidate char citation citations civic clear compaction computer configuration container continuation continue count
create custom deadline declarations default defer definition description detail diagnostics dialog dimensionality
dimensions direct disable display documents eager editor enable encoding encrypted enhanced enterprise ephemeral
examples executable execution experimental fallback fallbacks false fetch filename frequency functions geo google
guardrail guided identifier include inline instruction instructions interpreter invocations kwargs labels line listing
local location logit logprobs management maps mcp metadata mime mirostat modalities moderation names namespace nothing
outputs parallel partial patch penalty phase plugins predict prediction presence preview previous profile programmatic
quality reference refusal regex reminder removal repeat repeated repetition resolution resumption retention retrieval
return revised routing scheduling seed selection sequences settings shell source sources speech speed state storage
store strict structured suffix summarize summary syntax target task temperature thought thoughts thread tier timestamp
title toolset transcription transformations translation trigger true truncation ttl typical unspecified update upload
uri verbosity video workspace
"""
_SCHEMA_KEYWORDS = """
additionalproperties allof anyof const dependentrequired enum exclusivemaximum exclusiveminimum maxitems maxlength
maxproperties minitems minlength minproperties multipleof oneof pattern propertynames unevaluateditems
unevaluatedproperties uniqueitems
"""

VOCABULARY = frozenset((_GRAMMAR + _TROUBLE + _SUBJECTS + _FIELD_WORDS + _SCHEMA_KEYWORDS).split())
