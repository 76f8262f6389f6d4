# Task categories. The names are those of the RoboArena paper (arXiv 2506.18123).
#
# A model chooses by `meaning`. Without one, the first category with a matching pattern is taken,
# or else the default. A pattern is a regular expression, sought in each step of the instruction:
# a step is in lower case, starts at its verb, and has no politeness or prohibition left in it.
default: Pick and Place
categories:
  - name: Minimal or No Action
    meaning: The robot should keep still, or do next to nothing.
    patterns:
      - ^$
      - ^(do (absolutely )?nothing|no (action|movement|motion)s?|freeze|idle)$
      - ^(stay|remain|stand)\b(?! (the|a|an|up|it)\b)
      - ^(keep|hold|be|sit) (\w+ )?(still|put|idle|steady|position)$
      - ^(wait|stop|rest|pause)( here| there| moving)?$

  - name: Sorting / Classification
    meaning: Objects are told apart by colour, size or kind, and each kind goes to its own place.
    patterns:
      - ^(sort|classify|categori[sz]e|segregate)\b
      - ^(separate|divide|split|group)\b.* by (their )?(colou?r|size|shape|type|kind|category)
      - \b(according to|based on) (their |its |the )?(colou?r|size|shape|type|kind)

  - name: Knock Over / Topple
    meaning: An object is made to fall over, or off something.
    patterns:
      - ^(knock|topple|overturn)\b(?! (on|at) )
      - ^(tip|push|hit|bump|shove) (over|off)\b
      - ^(tip|push|hit|bump|shove)\b.* (over$|off\b)
      - ^make\b.* fall\b

  - name: Cover / Drape / Fold
    meaning: Something is covered or uncovered, or cloth or paper is draped, folded or spread.
    patterns:
      - ^(cover|uncover|drape|fold|unfold|wrap|unwrap|flatten|hide)\b
      - \bto (cover|fold|wrap)\b
      - ^(put|place|lay|spread|throw|pull|hang)\b.*\b(cloth|towel|blanket|napkin|rag|sheet)s? over\b
      - ^(spread|smooth|straighten)( out)?( \w+){0,3} (cloth|towel|blanket|napkin|rag|shirt)s?( out)?$

  - name: Tool Use
    meaning: One object is used to act on another, as in wiping, stirring, cutting or writing.
    patterns:
      - ^(wipe|erase|sweep|scrub|brush|dust|mop|wash|dry|polish|stir|mix|whisk|scoop|ladle)\b
      - ^(cut|slice|chop|stab|saw|hammer|drill|write|draw|paint|scrape|staple|iron|sign)\b
      - ^clean\b.*\b(with|using|dust|dirt|spill|stain|crumbs|\w*board)\b
      - ^use (?!(your|the) (gripper|arm|hand|finger))\w+ .*\b(to|and) \w+
      - \busing (the|a|an) (?!gripper|arm|robot)
      - \bto (wipe|erase|sweep|scrub|clean|stir|scoop|cut|write|draw)\b

  - name: Group / Organize / Stack
    meaning: Several objects are stacked, gathered, lined up or tidied into an arrangement.
    patterns:
      # Stacking one thing on another is a plain placement.
      - ^stack\b(?! (the |a )?(\w+ ){0,3}\w*[^s\W] on)
      - ^(pile|nest|group|gather|organi[sz]e|arrange|rearrange|tidy|align|line|build)\b
      - ^(put|place|push|move|bring)\b.* (together|in(to)? a (row|line|pile|stack|circle))\b
      - \b(on top of|next to) (each other|one another)\b
      - ^(make|form|create) a (\w+ )?(tower|stack|pile|line|row|pyramid|square|triangle)

  - name: Open / Close
    meaning: The main job is to open or close a door, drawer, lid, book or container.
    first_step_patterns:
      - ^(open|close|shut|unzip|zip|unlock|lock)\b
      - ^(pull|push|slide|swing)( (?!(to|towards?|into|from|of|near) )\w+){0,4} (door|drawer)s?\b
      - ^(pull|push|slide|swing|flip)\b.* (open|closed|shut)$

  - name: Object Manipulation
    meaning: An object's pose or state is changed, as in pouring, turning, pressing or plugging in.
    patterns:
      - ^(pour|dump|spill|tilt|shake|squeeze|flip|rotate|turn|twist|spin|invert|reorient|upright)\b
      - ^(press|click|switch|toggle|plug|unplug|screw|unscrew|uncap|cap|tighten|loosen|play|type)\b
      - ^(bend|tear|rip|crumple|stretch|tie|untie|untangle|unravel|unroll|peel|balance|ring|stand)\b
      - ^(connect|disconnect|attach|detach|assemble|disassemble|separate|straighten)\b
      - ^(push|hit)( \w+){0,3} (button|switch|key|lever)s?\b
      - ^roll\b.*\b(over|up)\b
      - ^pull\b.* (out|apart)\b
      - \b(upside down|upright|right side up|on its side)$

  - name: Find / Search
    meaning: The job is to single out the right object, by finding, pointing at or touching it.
    patterns:
      - ^(find|search|locate|look|identify|point|show|touch|tap|reach|where|which)\b

  - name: Move / Slide
    meaning: An object is pushed, dragged or shifted along a surface rather than carried to a place.
    patterns:
      - ^(push|slide|drag|nudge|shove|roll|pull|shift)\b
      - ^move\b.* (left|right|forwards?|backwards?|back|away|closer|aside)$

  - name: Pick and Place
    meaning: An object is picked up, and usually put in, on or beside something else.
