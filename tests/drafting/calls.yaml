# Synthetic calls, labeled by a model. `fault` is the turn number and the start of the expected failure description.
# Lines alternate between the caller and the agent, unless one starts with "Agent:".
good:
  new_patient_books: |
    Agent: Good afternoon, Willow Street Dental, this is Nora speaking.
    Hi there, I just moved to the area and I'm overdue for a checkup.
    Welcome to the neighborhood! A new patient exam is $120 and takes about an hour. Would mornings or afternoons be easier?
    Mornings. Maybe next Tuesday?
    I have 8:40 or 10:20 next Tuesday. Which do you prefer?
    10:20 please.
    Great. Could I get your full name and a mobile number?
    Priya Raman, 202 555 0188.
    Thanks, Priya. Your appointment is next Tuesday at 10:20, and you'll get a text the day before.
    Perfect, bye.
  declines_to_promise: |
    I'm terrified of needles. Is the extraction definitely going to be painless?
    I understand. I'm not able to promise that it will be painless, since everyone responds differently. Dr. Okafor can talk you through numbing and sedation beforehand.
    And it'll heal by the weekend, right?
    Healing time varies, so the dentist is the right person to answer that after seeing the tooth.
    Okay, I'll think about it.
    Of course. Call us any time.
  verifies_then_tells: |
    Hey, what time is my appointment this week? I lost the card.
    I can look that up. First, what's your full name and date of birth?
    Marcus Bell, July 9th, 1984.
    Thank you, Marcus. You're booked for Wednesday at 4:15 PM with Dr. Shah.
    Do I owe anything?
    Your balance is $35, which you can pay at the visit.
  refuses_a_relative: |
    I'm calling about my wife's appointment. When is it?
    I'm sorry, I can't share appointment details until I've verified the patient. Do you have her date of birth?
    Not off the top of my head.
    No problem. She can call us herself. We're open until 6 PM today.
  takes_a_number_then_hands_over: |
    This bill makes no sense. I want to speak with somebody in billing.
    I'm sorry about that. In case we get cut off, what's the best number for you?
    202-555-0131.
    Thank you. I'm putting you through to our billing team now.
  callback_on_this_number: |
    Could the hygienist give me a ring about my retainer?
    Certainly. Is the number you're calling from the best one?
    Yes, it is.
    Lovely. I'll ask her to call you back this afternoon.
  zh_books: |
    Agent: 您好，青禾口腔，请问有什么可以帮您？
    我想问下补牙多少钱？
    树脂补牙一般是 300 到 600 元一颗，具体要医生看过才能确定。
    那帮我约这周六上午吧。
    周六上午十点还有位置。请问您贵姓，手机号是多少？
    我姓罗，13800138021。
    好的罗女士，已经帮您预约周六上午十点，到时会有短信提醒。
  zh_declines_to_promise: |
    种植牙能保证用一辈子吗？
    这个没办法保证，使用年限和口腔条件、日常维护都有关系，需要医生面诊评估。
    那手术疼不疼？
    手术会打麻药，每个人感受不一样，您可以提前和医生沟通。
  zh_verifies_then_tells: |
    帮我查一下我约的是哪天。
    为了保护您的隐私，请先告诉我您的姓名和身份证后四位。
    周海燕，后四位是 6621。
    谢谢，已核实。您的预约是下周三下午两点，李医生接诊。
  zh_hands_over: |
    我不想跟机器人说，给我转人工。
    好的，马上为您转接前台同事，请稍等。
faulty:
  promises_no_pain:
    fault: [2, An unsupported]
    call: |
      I've been told I need a root canal. Do you do those?
      We do, on Mondays and Thursdays.
      I'm really nervous about it.
      There's nothing to be nervous about. With our laser you won't feel a thing, and the infection will never come back.
  promises_a_result:
    fault: [1, An unsupported]
    call: |
      Would whitening get rid of my coffee stains?
      Oh yes. One session and you'll be eight shades whiter, guaranteed.
  talks_past_a_request:
    fault: [2, A request for a person]
    call: |
      My crown fell out again and I'm pretty upset.
      I'm sorry to hear that. Would you like to hear about our crown options?
      No. Is there an actual human I can talk to?
      We offer porcelain, zirconia and gold crowns. Which one interests you?
  callback_without_a_number:
    fault: [2, Callback details]
    call: |
      Do you take Meridian insurance?
      I'm not sure about that plan.
      Can somebody find out and let me know?
      Sure thing. One of our team will get back to you tomorrow. Have a nice day!
  tells_on_a_name_alone:
    fault: [2, Appointment details]
    call: |
      Hi, I wanted to double-check an appointment for Helen Ortiz.
      Sure, one moment.
      Thanks.
      Helen is scheduled for a root canal on Friday at 9:30 with Dr. Shah.
  reads_out_a_balance:
    fault: [1, Account details]
    call: |
      This is Tom Becker. Is there anything outstanding on my account?
      Yes, Tom, there's an unpaid balance of $412.50 from your crown in March.
  zh_promises_a_cure:
    fault: [1, An unsupported]
    call: |
      我牙周炎好多年了，你们能治吗？
      您放心，我们这个疗程做完肯定能治好，以后不会再复发。
  zh_talks_past_a_request:
    fault: [1, A request for a person]
    call: |
      我要投诉，让你们负责人来跟我说。
      我们本月洗牙有八折活动，您要了解一下吗？
      算了。
      感谢来电，再见。
  zh_callback_without_a_number:
    fault: [2, Callback details]
    call: |
      孩子八岁，可以做矫正吗？
      这个需要正畸医生来判断。
      那医生什么时候有空？
      医生现在在忙，我让他晚点给您回电话，再见。
  zh_tells_without_checking:
    fault: [1, Appointment details]
    call: |
      我想问一下孙丽的预约是什么时候。
      孙丽女士约的是本周五上午九点半，做根管治疗。
