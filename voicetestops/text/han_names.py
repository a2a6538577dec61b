"""Patterns for Chinese personal names. In each, the last group that matches is the name."""

from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.name_cues import Speaker
from voicetestops.text.name_reader import NAME_PLACEHOLDER_SOURCE

_HAN_CHARACTER = r"[\u4e00-\u9fff]"
_HAN_SURNAME = (
    "(?:欧阳|歐陽|司马|司馬|上官|诸葛"
    "|[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林高罗郑梁谢宋唐许韩邓冯曹彭曾肖田董潘袁蔡蒋余于杜叶程魏苏吕丁任"
    "卢姚沈钟姜崔谭陆范汪廖石金韦贾夏付方邹熊白孟秦邱侯江尹薛闫段雷龙黎史陶贺毛郝顾龚邵万覃武钱戴严莫孔向常汤"
    "張劉陳楊黃趙吳孫馬羅鄭謝許韓鄧馮蕭蔣葉蘇呂盧鍾譚陸賈鄒龍賀顧龔萬錢嚴湯洪赖賴庄莊])"
)
HAN_TITLES = ("先生", "女士", "小姐", "太太", "老师")
#: Characters that follow 我叫 in a sentence without a name, or that follow the name.
_HAN_STOP_CHARACTERS = "电電手想要是的了在来來我你您他她们們请請今预預和啊呀吧吗嗎呢什啥个车車辆"
#: 明 is common in given names, so after the first character it ends a name only in 明天 (tomorrow).
_HAN_GIVEN_NAME = rf"(?:(?![{_HAN_STOP_CHARACTERS}]|明天){_HAN_CHARACTER}){{0,2}}"
_INTRODUCED_HAN_NAME = (
    rf"(?:[欧歐][阳陽]|司[马馬]|上官|诸葛|(?![明{_HAN_STOP_CHARACTERS}]){_HAN_CHARACTER})" + _HAN_GIVEN_NAME
)
_HAN_NAME = (
    rf"{_HAN_SURNAME}{_HAN_CHARACTER}{{1,2}}?(?=[\W\d]|$|[电電][话話]|手[机機]|的)|{NAME_PLACEHOLDER_SOURCE}"
)
HAN_FULL_NAME = LazyPattern(rf"{_HAN_SURNAME}{_HAN_CHARACTER}{{1,2}}")
_HAN_INTRODUCTION = (
    r"(?:(?<![帮幫给給替为為])我叫|[我贵貴]姓|(?:(?:^|[我你您他她的])(?:名字|全名)"
    r"|姓名|[联聯][系絡繫]人|收件人)[是叫:：]) ?"
    rf"({_INTRODUCED_HAN_NAME}|[A-Z][a-z]+(?: [A-Z][a-z]+)?|{NAME_PLACEHOLDER_SOURCE})"
)
HAN_PATTERNS: dict[Speaker | None, LazyPattern] = {
    None: LazyPattern(_HAN_INTRODUCTION),
    "caller": LazyPattern(rf"{_HAN_INTRODUCTION}|(?:我是|姓名|[，,] ?(?:全?名字?)?叫) ?({_HAN_NAME})"),
    "agent": LazyPattern(
        rf"{_HAN_INTRODUCTION}|(?:^|(?<=\W)|(?<=[好谢謝的是]))(?!谢谢|謝謝"
        rf"|[谢謝]{_HAN_SURNAME})({_HAN_SURNAME}{_HAN_CHARACTER}{{1,2}})(?:先生|女士)"
        rf"|({_HAN_SURNAME}(?:先生|女士|小姐|太太))"
        rf"|({NAME_PLACEHOLDER_SOURCE})(?:先生|女士)|(?:好的|谢谢|您好)[,，]({NAME_PLACEHOLDER_SOURCE})"
    ),
}
HAN_ANSWER = LazyPattern(
    rf"(?:(?:好的?|嗯|可以)[,.，。] ?)?[是叫姓]?({_HAN_NAME}|(?!不|没|沒|稍|等|好|可以|[谢謝]{{2}}|[为為])"
    rf"(?![{_HAN_STOP_CHARACTERS}]){_HAN_CHARACTER}{_HAN_GIVEN_NAME}(?=[。.]?$))"
)
