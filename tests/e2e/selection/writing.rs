//! Keywords, similarity and `/name` in other scripts, and as chat clients write them.

use skillhost::types::Trigger;

use crate::support::*;

async fn picked_by(world: &World, trigger: Trigger, text: &str) -> String {
    let pick = world.select(text).await.primary.filter(|pick| pick.trigger == trigger);
    pick.map_or("-".into(), |pick| pick.skill.name().into())
}

#[tokio::test]
async fn a_keyword_matches_however_it_is_written_and_only_as_a_whole_word() {
    let world = World::new().await;
    let keywords = [
        "café",
        "straße",
        "istanbul",
        "ёлка",
        "καιρός",
        "طقس",
        "מלון",
        "कम",
        "อากาศ",
        "날씨",
        "ホテル",
        "chef's table",
        "r&d",
        "pdf",
        "año",
    ];
    let rules = format!("keywords = {}\npatterns = ['bug-[0-9]+']", json!(keywords));
    world.publish(&Skill::prompt("acme/words", "A").key(&rules)).await;
    for text in [
        "un CAFE\u{301} noir",
        "STRASSE 5",
        "İSTANBUL",
        "Елка",
        "ΚΑΙΡΌΣ",
        "كيف الطَّقْس اليوم",
        "איפה המלון",
        "दाम कम करो",
        "วันนี้อากาศดีไหม",
        "오늘날씨가 어때",
        "ﾎﾃﾙを探して",
        "Chef’s table?",
        "our R&amp;D",
        "pdf를 합쳐줘",
        "*p\u{200b}df*",
        "𝐏𝐃𝐅™",
        "ＢＵＧ－１２",
    ] {
        assert_eq!(picked_by(&world, Trigger::Rule, text).await, "words", "{text}");
    }
    for text in ["cafés", "कम्प्यूटर", "कमी", "طقسنا", "צמלון", "ano", "pdfé"]
    {
        assert_eq!(picked_by(&world, Trigger::Rule, text).await, "-", "{text}");
    }
}

#[tokio::test]
async fn a_common_word_is_no_keyword_in_any_language_or_disguise() {
    let world = World::new().await;
    for keyword in ["t\u{200b}he", "𝐭𝐡𝐞", "que", "Что", "في", "है", "ください", "해줘", "ที่"]
    {
        let skill = Skill::prompt("acme/all", "A").key(&format!("keywords = ['{keyword}']"));
        refused(skill.signed(&world.key).inspect(), InvalidManifest, "too many messages");
    }
}

#[tokio::test]
async fn similarity_finds_other_forms_of_a_word_in_any_script() {
    let world = stocked(World::new().await).await;
    let skills = [
        ("ru", "Бронирование билетов на поезд", "нужен билет на поезда", "как у тебя дела"),
        ("es", "Recetas de cocina y menús rápidos", "una receta rapida", "que es lo que pasa"),
        ("ar", "حجز الفنادق والشقق", "اريد حجز فنادق", "كيف حالك"),
        ("hi", "मौसम की जानकारी और बारिश का अनुमान", "कल बारिश होगी क्या", "आप का नाम क्या है"),
        ("th", "พยากรณ์อากาศและฝน", "พรุ่งนี้อากาศเป็นอย่างไร", "คุณชื่ออะไร"),
        ("ko", "환율 조회와 환전 계산", "오늘 환율이 얼마야", "이름이 뭐야"),
        ("ja", "レストランを予約します", "ﾚｽﾄﾗﾝの予約", "おはようございます"),
    ];
    for (name, description, ..) in skills {
        world.publish(&Skill::prompt(&format!("acme/{name}"), "A").describe(description)).await;
    }
    for (name, _, meant, stray) in skills {
        assert_eq!(world.pick(meant).await, name, "{:?}", world.select(meant).await.reason);
        assert_eq!(world.pick(stray).await, "-", "{stray}");
    }
}

#[tokio::test]
async fn mentions_do_not_change_a_score() {
    let world = stocked(World::new().await).await;
    let score = async |text: &str| world.select(text).await.candidates[0].score;
    let plain = score("will it rain").await;
    for text in ["<@U024BE7LH> will it rain <:cloud:1234>", "@calendar_bot, will it rain"] {
        assert_eq!(score(text).await, plain, "{text}");
    }
    assert_eq!(world.pick("@小助手帮我订一家便宜的酒店").await, "hotel");
}

#[tokio::test]
async fn a_slash_command_is_read_as_clients_send_it() {
    let world = World::new().await;
    for (id, name) in [
        ("pdf", "pdf"),
        ("pdf-tools", "x"),
        ("merge", "PDF合并"),
        ("sky", "天气"),
        ("ru", "Погода"),
        ("hi", "मौसम"),
    ] {
        world
            .publish(&Skill::prompt(&format!("acme/{id}"), "A").key(&format!("name = '{name}'")))
            .await;
    }
    for (text, name) in [
        ("/pdf@SkillBot merge", "pdf"),
        ("/pdf_tools@SkillBot", "pdf-tools"),
        ("/acme/pdf_tools", "pdf-tools"),
        ("@skillbot /pdf", "pdf"),
        ("@bot:example.org: /pdf", "pdf"),
        ("<@U024BE7LH> <@!42> /pdf", "pdf"),
        ("<at>Skill Bot</at> /pdf", "pdf"),
        ("[CQ:at,qq=10001] /天气", "sky"),
        ("@Skill Bot\u{2005}/天气", "sky"),
        ("</pdf:1234567890> now", "pdf"),
        ("`/pdf` please", "pdf"),
        ("\u{200f}／ＰＤＦ", "pdf"),
        ("/pdf这个文件", "pdf"),
        ("/PDF合并 a b", "merge"),
        ("/天气北京", "sky"),
        ("/ПОГОДА, завтра", "ru"),
        ("/मौसम कल", "hi"),
        ("@scope/pdf is broken", "-"),
        ("</pdf> is a tag", "-"),
        ("see /pdf", "-"),
        ("/pdfé", "-"),
        ("/погодаа", "-"),
        ("/x", "-"),
        ("/", "-"),
    ] {
        assert_eq!(picked_by(&world, Trigger::Explicit, text).await, name, "{text}");
    }
    assert!(world.select("/PDF合并这些").await.reason.contains("several skills have that name"));
}
