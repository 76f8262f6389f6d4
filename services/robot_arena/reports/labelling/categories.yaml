# Task categories. The names are those of the RoboArena paper (arXiv 2506.18123).
#
# A model chooses by `meaning`. Without one, the first category with a matching pattern is taken,
# or else the default. A pattern is a regular expression, sought in each step of the instruction:
# a step is in lower case, starts at its verb, and has no politeness or prohibition left in it.
default: Pick and Place
categories:
  - name: Minimal or No Action
    meaning: The robot should keep still, or do next to nothing.
    first_step_patterns:
      - ^$
      - ^(do (absolutely )?nothing|no (action|movement|motion)s?|freeze|idle)$
      - ^(stay|remain|stand)\b(?! (the|a|an|up|it)\b)
      - ^(keep|hold|be|sit) (\w+ ){0,2}(still|put|idle|motionless|position)( for .*)?$
      - ^(wait|stop|rest|pause|sit)( here| there| moving)?( for .*)?$

  - name: Sorting / Classification
    meaning: Objects are told apart by colour, size or kind, and each kind goes to its own place.
    patterns:
      - ^(sort|classify|categori[sz]e|segregate)\b
      - ^separate\b.* (from|into)\b
      - \bby (their )?(colou?r|size|shape|type|kind|category|length|height|material)
      - \b(each|every|all)\b.* (same|matching|corresponding) colou?r
      - \b(according to|based on) (their |its |the )?(colou?r|size|shape|type|kind)

  - name: Knock Over / Topple
    meaning: An object is made to fall over, or off something.
    patterns:
      - ^(knock|topple|overturn)\b(?! (on|at) )
      - \bto (knock|topple)\b
      - ^(tip|push|hit|bump|shove) (over|off)\b
      - ^(tip|push|hit|bump|shove)\b.* (over$|off\b)
      - ^(push|hit)\b(?=.* down\b).* (tower|stack|pile|pins?|domino\w*)\b
      - ^(make|tip|push|hit|bump|shove)\b.* falls?\b

  - name: Cover / Drape / Fold
    meaning: Something is covered or uncovered, or cloth or paper is draped, folded or spread.
    patterns:
      - ^(cover|uncover|drape|fold|unfold|wrap|unwrap|flatten|hide)\b
      - \bto (cover|fold|wrap)\b
      - ^(put|place|lay|spread|throw|pull|hang)\b.*\b(cloth|towel|blanket|napkin|rag|sheet)s? over\b
      - ^(spread|smooth|straighten)( out)?( \w+){0,3} (cloth|towel|blanket|napkin|rag|shirt)s?( out)?( flat)?$

  - name: Tool Use
    meaning: One object is used to act on another, as in wiping, stirring, cutting or writing.
    patterns:
      - ^(wipe|erase|sweep|scrub|rub|dust|wash|rinse|clean|polish|stir|mix|scoop)\b
      - ^(cut|chop|stab|write|draw|scrape)\b
      # These also name things, as in "put the cup and brush in the box".
      - ^(brush|mop|dry|whisk|ladle|slice|saw|hammer|drill|paint|staple|iron|sign|spray|water) (the|a|an|some|it|them|your|off|up)\b
      - ^use (?!(\w+ ){0,2}(gripper|arm|hand|finger))\w+ .*\bto \w+
      - \busing (the|a|an) (?!(\w+ )?(gripper|arm|robot|hand))
      - ^(?!put|place|pick|take|move)\w+ .* with (the|a|an) (\w+ )?(spatula|hammer|mallet|knife|spoon|fork|tongs|stick|screwdriver|wrench|scissors|brush|sponge|ruler)$
      - \bto (wipe|erase|sweep|scrub|clean|stir|scoop|cut|write|draw)\b

  - name: Group / Organize / Stack
    meaning: Several objects are stacked, gathered, lined up or tidied into an arrangement.
    patterns:
      # Stacking one thing on another is a plain placement.
      - ^stack\b(?! (the |a )?(\w+ ){0,3}\w*[^s\W] on)
      - ^(pile|nest|group|gather|organi[sz]e|arrange|rearrange|tidy|neaten|align|line|build)\b(?! of)
      - ^(put|place|push|move|bring|collect)\b.* (together|in(to)? a (row|line|pile|stack|circle))\b
      - \b(on top of|next to) (each other|one another)\b
      - ^(make|form|create) (a|the) (\w+ )?(tower|structure|stack|pile|line|row|pyramid|square|triangle)

  - name: Open / Close
    meaning: The main job is to open or close a door, drawer, lid, book or container.
    first_step_patterns:
      - ^(open|close|shut|unzip|zip|unlock|lock)\b
      - ^(pull|push|slide|swing)( (?!(to|towards?|into|from|of|near) )\w+){0,4} (door|drawer)s?\b
      - ^(pull|push|slide|swing|flip)\b.* (open|closed|shut)$
      - ^(lift|raise|lower)\b.* lid\b.* (laptop|toilet|bin|kettle|chest)$

  - name: Object Manipulation
    meaning: An object's pose or state is changed, as in pouring, turning, pressing or plugging in.
    patterns:
      - ^(pour|dump|spill|tilt|shake|squeeze|flip|rotate|turn|twist|spin|invert|reorient|upright)\b
      - ^(press|click|switch|toggle|plug|unplug|screw|unscrew|uncap|cap|tighten|loosen|play|type)\b
      - ^(bend|tear|rip|crumple|stretch|tie|untie|untangle|unravel|unroll|peel|balance|ring|stand)\b
      - ^(connect|disconnect|attach|detach|assemble|disassemble|separate|straighten|thread)\b
      - ^(crush|squash|break|snap|un(cross|latch|clip|buckle|fasten|hook|twist|wind))\b
      - ^(push|hit|pull)( \w+){0,4} (button|switch|key|lever|trigger)s?\b
      - ^push down\b|^lay\b.* (down|flat)$
      - ^insert\b.* (hole|slot|socket|port|lock)$
      - ^roll\b.*\b(over|up)\b
      - ^pull\b.* (apart|out of)\b
      - \b(upside down|upright|right side up|on its side)$

  - name: Find / Search
    meaning: The job is to single out the right object, by finding, pointing at or touching it.
    patterns:
      - ^(find|search|locate|look (?!at)\w+|identify|point|show|touch|tap|where|which)\b
      - ^(check|see) (what|where|which)\b
    first_step_patterns:
      - ^(reach|look)\b

  - name: Move / Slide
    meaning: An object is pushed, dragged or shifted along a surface rather than carried to a place.
    patterns:
      - ^(push|slide|drag|nudge|shove|roll|pull|shift|scoot)\b(?! of| out\b)(?!.* out$)
      - ^move\b.* (left|right|back|closer)$
      - ^move\b.* (forwards?|backwards?|away|aside|out of the way)\b

  - name: Pick and Place
    meaning: An object is picked up, and usually put in, on or beside something else.
