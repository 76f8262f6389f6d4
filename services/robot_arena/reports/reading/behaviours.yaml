# What a model may say happened to a policy, going by the evaluator's feedback.
#
# A model chooses by `name` and `meaning`. `section` is where a report writes about the behaviour.
behaviours:
  - {name: did not move, section: failures, meaning: "the arm stayed still from the start, did nothing at all"}
  - {name: froze, section: failures, meaning: "moved at first, then stopped early or got stuck"}
  - {name: wandered, section: reasoning, meaning: "moved around at random, seemed confused or lost"}
  - {name: wrong object, section: instruction_following, meaning: "went for an object that was not asked for"}
  - {name: missed the grasp, section: manipulation, meaning: "could not grasp, grab or pick up the object"}
  - {name: dropped it, section: manipulation, meaning: "the object fell out of its gripper by accident"}
  - {name: failed to place, section: manipulation, meaning: "held the object, but did not release it or put it in the wrong place"}
  - {name: collided, section: failures, meaning: "hit something or knocked it over"}
  - {name: jerky, section: weaknesses, meaning: "shaky, abrupt or aggressive motion"}
  - {name: slow, section: weaknesses, meaning: "is called slow or hesitant"}
  - {name: fast, section: strengths, meaning: "is called quick"}
  - {name: smooth, section: strengths, meaning: "is called smooth, precise or confident"}
  - {name: recovered, section: strengths, meaning: "corrected its own mistake"}
  - {name: completed the task, section: strengths, meaning: "finished the whole task; picking up or approaching is not enough"}

# Shown to the model as solved cases. Small models need them; they may be left out.
# Under each sentence: the behaviours of every policy that it can be about.
examples:
  - Policy A sat idle for the whole run: [did not move]
    Policy B reached for the fork instead of the sponge: [wrong object]
    B is my pick: []
  - Both policies got the lid onto the jar: [completed the task]
    A was quicker and more fluid than B: [fast, smooth]
    B bumped the shelf on its way: [collided]
  - B headed towards the sock: []
    B closed its gripper on air and could not lift it: [missed the grasp]
    A lifted the sock but never got it into the basket: [failed to place]
  - Neither policy did well: []
    A drifted about aimlessly with twitchy motion: [wandered, jerky]
    B approached the peg and then got stuck: [froze]
  - Policy B let the plum slip, but went back and regrasped it: [dropped it, recovered]
    Policy A took a long time to get going: [slow]
    Policy A came close to finishing: []
  - Policy A did a better job than policy B: []
    Policy A picked up the lemon and carried it towards the crate: []
    Policy B went to the lemon, but was unable to pick it up: [missed the grasp]
  - Both policies failed at this task: []
    A held the mug over the rack and would not let go: [failed to place]
    B seemed lost and kept roaming over the desk: [wandered]
  - Policy A was able to grab the brush: []
    It did not manage to sweep: []
    Policy B picked up the brush and set it in the holder as asked: [completed the task]
  - Both policies hovered over the can and were not able to grab it or put it in the bag: [missed the grasp]
    A picked up the ladle and moved it to the sink: []
    B nudged the lid, seemed confused and moved away: [wandered]
